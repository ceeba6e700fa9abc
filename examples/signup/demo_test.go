package main

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/kzhost/kzhost/internal/devstack/daemon"
	"github.com/kzhost/kzhost/internal/testenv"
)

func TestDemoShowsEveryScene(t *testing.T) {
	d := startDemo(t)

	ada := d.await(`Ada signs up.*\n(?s:.*?)webhook: event (".+"), call 1: 204`)[1]
	d.await(`Welcome aboard.*Ada`)
	eve := d.await(`Event (\S+) is written, then the transaction rolls back`)[1]
	d.await(`For Eve's, outbox rows: 0; webhook calls: 0\.`)
	d.await(`both queues dropped the copy. Webhook calls for it, in all: 1\.`)
	linus := d.await(`webhook: event (".+"), call 1: 503`)[1]
	d.await(linus + `, call 2: 204(?s:.*)Done after 2 webhook calls`)
	mallory := d.await(`webhook: event "(.+)", call 1: 422`)[1]
	d.await(`\$ bin/kzhost dlq list signup.welcome\n(?s:.*)` + mallory + `.*email is not an address`)

	d.paste(d.await(`(?s)Your turn.*Ctrl-C stops everything`)[0])
	d.await(`Welcome aboard.*\bYou\b`)
	d.await(`Welcome aboard.*\bMe\b`)
	d.await(`(?s)Your turn.*call 1: 204.*call 1: 204`)

	// A terminal sends Ctrl-C to the whole foreground group.
	if err := syscall.Kill(-d.process.Process.Pid, syscall.SIGINT); err != nil {
		t.Fatal(err)
	}
	select {
	case <-d.exited:
	case <-time.After(patience):
		t.Fatal("kzhost dev outlived Ctrl-C")
	}
	if !d.process.ProcessState.Success() {
		t.Errorf("kzhost dev ended with %v", d.process.ProcessState)
	}

	out := d.output()
	for text, want := range map[string]int{eve: 1, "webhook: event " + ada: 1, "Welcome aboard": 5} {
		if got := strings.Count(out, text); got != want {
			t.Errorf("%s appears %d times, want %d", text, got, want)
		}
	}
	for _, address := range []string{
		daemon.Address(d.home.Port(0)),
		daemon.Address(d.home.Port(1)),
		d.await(`AMQP_URL=.*(127\.0\.0\.1:\d+)`)[1],
		d.await(`DATABASE_URL=.*(127\.0\.0\.1:\d+)`)[1],
	} {
		listener, err := net.Listen("tcp", address)
		if err != nil {
			t.Fatalf("something is left listening: %v", err)
		}
		listener.Close()
	}
}

const patience = 3 * time.Minute

// demo is `make demo`, in a folder and on ports of its own.
type demo struct {
	t       *testing.T
	home    *daemon.Home
	process *exec.Cmd
	exited  chan struct{}
}

func startDemo(t *testing.T) *demo {
	t.Helper()
	home, err := daemon.NewHome("demo", daemon.AnyUser, 2)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { home.Close() })
	d := &demo{t: t, home: home, exited: make(chan struct{})}
	d.run("../..", `
		export CGO_ENABLED=0
		go build -o "$1/bin/" ./cmd/kzhost ./examples/signup
		GOOS=wasip1 GOARCH=wasm go build -buildmode=c-shared -o "$1/plugins/welcome.wasm" ./plugins/welcome
		cp kzhost.yaml examples/signup/schema.sql "$1"`)

	terminal, err := os.Create(home.Path("output"))
	if err != nil {
		t.Fatal(err)
	}
	defer terminal.Close()
	d.process = exec.Command("bin/kzhost", "dev", "--sql", "schema.sql", "--", "bin/signup")
	d.process.Dir, d.process.Stdout, d.process.Stderr = home.Path("."), terminal, terminal
	d.process.Env = append(os.Environ(), fmt.Sprint("DEMO_SIGNUP_PORT=", home.Port(0)), fmt.Sprint("DEMO_ADMIN_PORT=", home.Port(1)))
	d.process.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if err := d.process.Start(); err != nil {
		t.Fatal(err)
	}
	go func() {
		_ = d.process.Wait()
		close(d.exited)
	}()
	t.Cleanup(func() {
		_ = d.process.Process.Signal(syscall.SIGTERM)
		defer time.AfterFunc(time.Minute, func() { _ = d.process.Process.Kill() }).Stop()
		<-d.exited
		t.Log("the terminal showed:\n" + d.output())
	})
	return d
}

// run runs a shell script, with the demo's folder as $1 and psql on its PATH.
func (d *demo) run(dir, script string) {
	d.t.Helper()
	shell := exec.CommandContext(d.t.Context(), "sh", "-ec", script, "sh", d.home.Path("."))
	shell.Dir = dir
	shell.Env = append(os.Environ(), "PATH="+os.Getenv("PATH")+":"+filepath.Dir(testenv.Psql(d.t)))
	if out, err := shell.CombinedOutput(); err != nil {
		d.t.Fatalf("%s\n%v: %s", script, err, out)
	}
}

// paste runs the commands in a piece of the output, as a second terminal would.
func (d *demo) paste(text string) {
	d.t.Helper()
	command := regexp.MustCompile(`^(export|bin/kzhost|psql) `)
	lines := slices.DeleteFunc(strings.Split(text, "\n"), func(line string) bool { return !command.MatchString(line) })
	d.run(d.home.Path("."), strings.Join(lines, "\n"))
}

func (d *demo) output() string {
	out, err := os.ReadFile(d.home.Path("output"))
	if err != nil {
		d.t.Fatal(err)
	}
	return string(out)
}

// await returns the first match in the output, once there is one.
func (d *demo) await(pattern string) []string {
	d.t.Helper()
	re, deadline := regexp.MustCompile(pattern), time.After(patience)
	for last := false; ; {
		if match := re.FindStringSubmatch(d.output()); match != nil {
			return match
		}
		if last {
			d.t.Fatalf("the demo never showed %s", pattern)
		}
		select {
		case <-time.After(50 * time.Millisecond):
		case <-d.exited:
			last = true
		case <-deadline:
			last = true
		}
	}
}
