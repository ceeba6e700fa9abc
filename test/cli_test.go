package test

import (
	"bytes"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/rogpeppe/go-internal/testscript"

	"github.com/kzhost/kzhost/internal/testenv"
)

// TestCommands runs each script in a world of its own, with no tables yet. A
// script starts with the usual kzhost.yaml, and the webhook refuses a body that holds "reject".
func TestCommands(t *testing.T) {
	t.Parallel()
	scripts, err := filepath.Glob("testdata/script/*.txtar")
	if len(scripts) == 0 {
		t.Fatal("there are no scripts", err)
	}
	for _, script := range scripts {
		t.Run(strings.TrimSuffix(filepath.Base(script), ".txtar"), func(t *testing.T) {
			t.Parallel()
			w := newWorld(t, setup{unmigrated: true})
			w.hook.answer(func(c call) int {
				if bytes.Contains(c.body, []byte("reject")) {
					return http.StatusUnprocessableEntity
				}
				return http.StatusOK
			})
			testscript.RunT(inline{t}, testscript.Params{Files: []string{script}, Setup: w.setUpScript, Cmds: w.scriptCommands()})
		})
	}
}

// inline runs a script on the test's own goroutine, where the world may fail it.
type inline struct{ *testing.T }

func (t inline) Run(_ string, script func(testscript.T)) { script(t) }
func (inline) Parallel()                                 {}
func (inline) Verbose() bool                             { return false }

func (w *world) setUpScript(env *testscript.Env) error {
	bin := w.t.TempDir()
	usual := filepath.Join(w.dir, "kzhost.yaml")
	w.dir = env.WorkDir
	testdata, err := filepath.Abs("testdata")
	env.Vars = append(env.Vars,
		"PATH="+bin, "TESTDATA="+testdata, "GORACE=atexit_sleep_ms=0",
		"AMQP_URL="+w.brokerURL, "DATABASE_URL="+w.databaseURL, "WEBHOOK_URL=http://"+w.hook.addr,
		"WRONG_AMQP_URL="+withWrongPassword(w.t, w.brokerURL), "WRONG_DATABASE_URL="+withWrongPassword(w.t, w.databaseURL),
	)
	return errors.Join(err, os.Symlink(w.binary, filepath.Join(bin, "kzhost")), os.Rename(usual, filepath.Join(w.dir, "kzhost.yaml")))
}

func withWrongPassword(t *testing.T, serverURL string) string {
	t.Helper()
	u, err := url.Parse(serverURL)
	must(t, err)
	u.User = url.UserPassword(u.User.Username(), "not-the-password")
	return u.String()
}

type scriptCommand = func(ts *testscript.TestScript, negated bool, args []string)

func (w *world) scriptCommands() map[string]scriptCommand {
	number := func(text string) int {
		n, err := strconv.Atoi(text)
		must(w.t, err)
		return n
	}
	return map[string]scriptCommand{
		// exits CODE PROGRAM ARGS… is exec, for a program that must fail with that code.
		"exits": func(ts *testscript.TestScript, _ bool, args []string) {
			err := ts.Exec(args[1], args[2:]...)
			if exit, ok := errors.AsType[*exec.ExitError](err); !ok || exit.ExitCode() != number(args[0]) {
				ts.Fatalf("got %v, want exit status %s", err, args[0])
			}
		},
		// psql ARGS… prints bare rows from the world's schema.
		"psql": func(ts *testscript.TestScript, _ bool, args []string) {
			ts.Check(ts.Exec(testenv.Psql(w.t), append([]string{"-XAtq", "-v", "ON_ERROR_STOP=1", "-d", w.databaseURL}, args...)...))
		},
		// windows FILE saves a file again with a byte order mark and CR LF.
		"windows": func(ts *testscript.TestScript, _ bool, args []string) {
			text := "\uFEFF" + strings.ReplaceAll(ts.ReadFile(args[0]), "\n", "\r\n")
			ts.Check(os.WriteFile(ts.MkAbs(args[0]), []byte(text), 0o600))
		},
		// start starts a host, and waits until it is ready.
		"start": func(*testscript.TestScript, bool, []string) { w.start() },
		// classic-queue NAME declares a queue that is not as kzhost would have it.
		"classic-queue": func(_ *testscript.TestScript, _ bool, args []string) {
			w.declareQueue(args[0], amqp.Table{
				"x-queue-type": "classic", "x-dead-letter-exchange": "krizaka.dlx", "x-dead-letter-routing-key": args[0] + ".dlq",
			})
		},
		// received N waits for N calls, and prints the body, version and id of every call, sorted.
		"received": func(ts *testscript.TestScript, _ bool, args []string) {
			awaitProgress(w.t, "the calls arrive", func() int { return number(args[0]) - w.hook.callCount() })
			var lines []string
			for _, c := range w.hook.calls() {
				lines = append(lines, fmt.Sprintf("%s v%s %s\n", c.body, c.header.Get("kz-version"), c.id))
			}
			slices.Sort(lines)
			_, _ = fmt.Fprint(ts.Stdout(), strings.Join(lines, "")) // into a buffer
		},
		// await-dead N waits until the DLQ has N messages.
		"await-dead": func(_ *testscript.TestScript, _ bool, args []string) {
			awaitProgress(w.t, "the dead letters arrive", func() int { return number(args[0]) - w.depth(ordersDLQ) })
		},
		// take-dead N removes N messages from the DLQ; the audit finds any more.
		"take-dead": func(_ *testscript.TestScript, _ bool, args []string) { w.takeDeadLetters(ordersQueue, number(args[0])) },
	}
}
