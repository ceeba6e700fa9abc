package test

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"go.yaml.in/yaml/v3"
)

// author is a terminal outside the repository, with no module proxy and no server's URL.
type author struct {
	t   *testing.T
	dir string
	env []string
}

func newAuthor(t *testing.T) author {
	t.Helper()
	env := slices.DeleteFunc(os.Environ(), func(pair string) bool {
		return strings.HasPrefix(pair, "AMQP_URL=") || strings.HasPrefix(pair, "DATABASE_URL=")
	})
	return author{t: t, dir: t.TempDir(), env: append(env, "GOPROXY=off", "GOFLAGS=", "GOMODCACHE="+t.TempDir())}
}

// newPlugin returns the author in the folder of a new plugin.
func (a author) newPlugin() author {
	a.t.Helper()
	a.kzhost(0, "plugin", "new", "notes")
	a.dir = filepath.Join(a.dir, "notes")
	return a
}

func (a author) with(env ...string) author {
	a.env = slices.Concat(a.env, env)
	return a
}

// run returns all that a program printed. It must exit with that code.
func (a author) run(code int, program string, args ...string) string {
	a.t.Helper()
	cmd := exec.CommandContext(a.t.Context(), program, args...)
	cmd.Dir, cmd.Env = a.dir, a.env
	output, err := cmd.CombinedOutput()
	if cmd.ProcessState.ExitCode() != code {
		a.t.Fatalf("%s: got %v, want exit status %d\n%s", strings.Join(args, " "), err, code, output)
	}
	return string(output)
}

func (a author) kzhost(code int, args ...string) string {
	a.t.Helper()
	return a.run(code, fastBinary(a.t), args...)
}

// invoke checks the exit code of `plugin invoke`, and that it prints the parts in that order.
func (a author) invoke(code int, args []string, parts ...string) string {
	a.t.Helper()
	output := a.kzhost(code, append([]string{"plugin", "invoke"}, args...)...)
	a.want(output, parts...)
	return output
}

func (a author) want(output string, parts ...string) {
	a.t.Helper()
	rest := output
	for _, part := range parts {
		var found bool
		if _, rest, found = strings.Cut(rest, part); !found {
			a.t.Errorf("%q is missing or out of order in:\n%s", part, output)
			return
		}
	}
}

func (a author) read(name string) string {
	a.t.Helper()
	text, err := os.ReadFile(filepath.Join(a.dir, name))
	must(a.t, err)
	return string(text)
}

func (a author) write(name, text string) {
	a.t.Helper()
	must(a.t, os.WriteFile(filepath.Join(a.dir, name), []byte(text), 0o600))
}

func (a author) edit(name, old, replacement string) {
	a.t.Helper()
	text := a.read(name)
	if !strings.Contains(text, old) {
		a.t.Fatalf("%s does not hold %q", name, old)
	}
	a.write(name, strings.Replace(text, old, replacement, 1))
}

func TestAuthorGoesFromAnEmptyFolderToATestedPlugin(t *testing.T) {
	t.Parallel()
	a := newAuthor(t).newPlugin()
	a.want(a.run(0, "go", "test", "-v", "./..."), "--- PASS")
	a.invoke(1, []string{"{}"}, "plugin.wasm", "build")

	output := a.kzhost(0, "plugin", "build")
	built := a.read("plugin.wasm")
	digest := fmt.Sprintf("%x", sha256.Sum256([]byte(built)))
	a.want(output, "plugin.wasm", "MiB", digest)
	elsewhere := newAuthor(t)
	elsewhere.newPlugin()
	a.want(elsewhere.kzhost(0, "plugin", "build", "notes", "-o", "dist/n.wasm"), "dist/n.wasm", digest)

	a.invoke(0, []string{"--file", "sample.json", "--id", "m1"},
		"done: evt.note.written m1", `INFO noted bytes="19"`, "note: INSERT INTO notes", "$1 = 'Hello from a plugin'")
	a.invoke(1, []string{"notes.notes", "{}\n" + `{"text": "second"}`}, "permanent:", "the note has no text", "done:", "'second'", "1 of 2 calls")
	a.invoke(1, []string{"--id", "", `{"text": "a"}`}, "permanent:", "no id")
	for _, format := range []string{"--json=false", "--json"} {
		output := a.invoke(0, []string{format, "--id", "\x1b[2J", `{"text": "\u001b[2J\u009b\r"}`}, "[2J", "[2J")
		if strings.ContainsAny(output, "\x1b\u009b\r") {
			t.Errorf("a control character reached the terminal: %q", output)
		}
	}

	w := newWorld(t, setup{binary: fastBinary(t)})
	connected, sample := a.with("DATABASE_URL="+w.databaseURL), []string{"--connect", "--file", "sample.json"}
	connected.invoke(1, sample, "wasm.sql.note", `"notes" does not exist`)
	w.exec(a.read("schema.sql"))
	connected.invoke(0, sample, "done:", "1 row, rolled back")
	if n := w.count(`SELECT (SELECT count(*) FROM notes) + (SELECT count(*) FROM processed_messages)`); n != 0 {
		t.Errorf("--connect left %d rows behind", n)
	}

	a.edit("kzhost.yaml", "note: INSERT", "renamed: INSERT")
	a.invoke(1, []string{"--file", "sample.json"}, "failed:", `no statement "note"`)

	a.edit("main.go", "return nil", "return nothing")
	a.want(a.kzhost(1, "plugin", "build"), "does not compile", "main.go:", "undefined: nothing")
	if leftovers, _ := filepath.Glob(filepath.Join(a.dir, ".kzhost*")); a.read("plugin.wasm") != built || len(leftovers) > 0 {
		t.Errorf("a failed build changed plugin.wasm, or left %v", leftovers)
	}
}

func TestInvokeShowsAllThatACallDoes(t *testing.T) {
	t.Parallel()
	a := newAuthor(t).newPlugin()
	a.edit("main.go", `m.Exec("note", note.Text)`, `
	switch m.Type {
	case "panic":
		panic("boom")
	case "query":
		return m.Query("count").Scan(new(int))
	}
	slog.Debug("seen", "attempt", m.Attempt, "tenant", m.Header("tenant"), "version", m.Version)
	m.Exec("note", note.Text)
	m.Exec("touch", nil, []byte{0, 255})
	if err := m.Emit("evt.note.stored", 3, map[string]int64{"n": 1<<53 + 1}); err != nil {
		return err
	}`)
	a.edit("kzhost.yaml", "($1)\n", `($1)
        touch: {statement: "SELECT $1::int, $2::bytea FROM notes WHERE text <> 'miscounted'", rows: 1}
        count: SELECT count(*) FROM notes
    on-done: INSERT INTO notes (text) SELECT $1 FROM generate_series(1, 2)
`)
	a.kzhost(0, "plugin", "build")
	const body = `{"text": "it's"}`
	a.invoke(1, []string{"--type", "panic", body}, "failed: panic", "reason", "panic: boom", "stack", "main.handle")
	a.invoke(1, []string{"--type", "query", body}, "failed:", "--connect")
	a.invoke(0, []string{"--attempt", "4", "--header", "tenant=a=b", "--header", "kz-version=7", "--id", "m1", body},
		`DEBUG seen attempt="4" tenant="a=b" version="7"`, "$1 = 'it''s'", "$1 = NULL", `$2 = '\x00ff'`, "on-done", "$1 = 'm1'",
		`evt.note.stored, version 3: {"n":9007199254740993}`)

	w := newWorld(t, setup{binary: fastBinary(t)})
	w.exec(a.read("schema.sql"))
	w.exec(`ALTER TABLE notes ADD CHECK (text <> 'refused')`)
	a = a.with("DATABASE_URL=" + w.databaseURL)
	a.invoke(0, []string{"--connect", "--type", "query", body}, "done:")
	a.invoke(0, []string{"--connect", "--json", body}, `"outcome":"done"`, `"name":"note"`, `"rows":1`, `"args":[null,"\\x00ff"],"rows":1`,
		`"name":"on-done"`, `"rows":2`, `"body":{"n":9007199254740993},"rows":1`)
	a.invoke(1, []string{"--connect", `{"text": "miscounted"}` + "\n" + `{"text": "refused"}`},
		"failed:", "statement touch: it affected 0 rows, but must affect 1", "permanent:", "statement note:", "check constraint")
	w.exec(`ALTER TABLE notes ADD UNIQUE (text) DEFERRABLE INITIALLY DEFERRED`)
	a.invoke(1, []string{"--connect", body}, "permanent:", "commit:", "duplicate key")
	if n := w.count(`SELECT (SELECT count(*) FROM notes) + (SELECT count(*) FROM outbox)`); n != 0 {
		t.Errorf("--connect left %d rows behind", n)
	}
}

func TestPluginCommandsSayWhatIsWrong(t *testing.T) {
	t.Parallel()
	outside := newAuthor(t)
	a := outside.newPlugin()
	a.write("main.go", "mine")
	a.want(outside.kzhost(1, "plugin", "new", "notes"), "already exists")
	if a.read("main.go") != "mine" {
		t.Error("`plugin new` overwrote a file")
	}
	a.want(outside.kzhost(1, "plugin", "new", "a: b"), "cannot name a plugin")
	a.want(outside.kzhost(1, "plugin", "build"), "no go.mod", "kzhost plugin new")
	a.want(outside.kzhost(1, "plugin", "build", "absent"), "absent is not a folder")
	a.want(a.with("PATH=").kzhost(1, "plugin", "build"), "needs Go")
	a.want(a.kzhost(2, "plugin", "build", "-o", "main.go"), ".wasm")

	a.invoke(2, nil, "give a BODY")
	a.invoke(2, []string{"notes.notes"}, "give a BODY")
	a.invoke(2, []string{"notes.notes", "{}", "--file", "sample.json"}, "not both")
	a.invoke(2, []string{"{}", "--header", "tenant"}, "NAME=VALUE")
	a.invoke(2, []string{"{}\n{}", "--id", "m1"}, "2 lines")
	a.invoke(1, []string{"{}\n{"}, "not called", "line 2")
	a.invoke(1, []string{"other", "{}"}, `no queue "other"`, "notes.notes")
	a.invoke(1, []string{"{}", "--connect"}, "DATABASE_URL is not set")
	a.edit("kzhost.yaml", "queues:\n", "queues:\n  - {name: second, wasm: plugin.wasm}\n")
	a.invoke(1, []string{"{}"}, "several queues", "second, notes.notes")
}

// quietHost makes a host of any file listen and log as the harness expects.
func quietHost() []string {
	return []string{"KZHOST_ADMIN_LISTEN=127.0.0.1:0", "KZHOST_LOG_FORMAT=json"}
}

// startReadyPlugin builds plugins/<name> and starts a host with that folder's kzhost.yaml and schema.sql.
func startReadyPlugin(t *testing.T, name string, env ...string) (*world, *host) {
	t.Helper()
	w := newWorld(t, setup{binary: fastBinary(t)})
	source := author{t: t, dir: filepath.Join("../plugins", name)}
	source.kzhost(0, "plugin", "build", "-o", filepath.Join(w.dir, "plugin.wasm"))
	file := []byte(source.read("kzhost.yaml"))
	must(t, os.WriteFile(filepath.Join(w.dir, "kzhost.yaml"), file, 0o600))
	var audited struct{ Queues []queueSettings }
	must(t, yaml.Unmarshal(file, &audited))
	w.queues = audited.Queues
	if _, err := os.Stat(filepath.Join(source.dir, "schema.sql")); !errors.Is(err, os.ErrNotExist) {
		w.exec(source.read("schema.sql"))
	}
	return w, w.start(append(quietHost(), env...)...)
}

func TestLedgerCreditsOnceAndSaysSo(t *testing.T) {
	t.Parallel()
	w, h := startReadyPlugin(t, "ledger")
	w.exec(`INSERT INTO wallets VALUES ('w1', 1)`)
	w.declareQueue("credited", nil, "evt.wallet.credited")
	credit := amqp.Publishing{MessageId: "c1", Body: []byte(`{"wallet": "w1", "amount": 9007199254740992}`)}
	w.publishRaw("cmd.wallet.credit", credit, credit)

	h.awaitMessages(1, "duplicate")
	if got, want := string(w.takeMessages("credited", 1)[0].Body), `{"amount": 9007199254740992, "credit": "c1", "wallet": "w1"}`; got != want {
		t.Errorf("got the event %s, want %s", got, want)
	}
	if balance, events := w.count(`SELECT balance FROM wallets`), w.count(`SELECT count(*) FROM outbox`); balance != 1<<53+1 || events != 1 {
		t.Errorf("the balance is %d, after %d events", balance, events)
	}
}

func TestUpcasterRepublishesOnce(t *testing.T) {
	t.Parallel()
	w, h := startReadyPlugin(t, "upcaster")
	w.declareQueue("upcast", nil, "evt.user.registered.v2")
	w.mustRun("publish", "evt.user.registered", `{"id": 123456789012345678901234567890, "name": "Ada", "locale": "fr"}`, "--id", "u1")

	h.awaitMessages(2, "done") // the event, then the plugin's own output
	event := w.takeMessages("upcast", 1)[0]
	w.wantHeaders(event, map[string]string{"kz-version": "2", "kz-correlation-id": "u1"})
	var body map[string]json.RawMessage
	must(t, json.Unmarshal(event.Body, &body))
	if got, want := fmt.Sprintf("%s", body), `map[displayName:"Ada" id:123456789012345678901234567890 locale:"fr" marketing:false]`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	if n := w.count(`SELECT count(*) FROM outbox`); n != 2 {
		t.Errorf("the outbox has %d events, want the first and its upcast", n)
	}
}

func TestNotifierWaitsAsAskedAndRepeatsItsKey(t *testing.T) {
	t.Parallel()
	var mu sync.Mutex
	var requests []string
	var arrivals []time.Time
	api := httptest.NewServer(http.HandlerFunc(func(response http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body) // a short body fails the comparison below
		mu.Lock()
		defer mu.Unlock()
		requests = append(requests, fmt.Sprintf("%s %s %s %s %s", r.Method, r.URL, r.Header.Get("Idempotency-Key"), r.Header.Get("Authorization"), body))
		if arrivals = append(arrivals, time.Now()); len(arrivals) == 1 {
			response.Header().Set("Retry-After", "2")
			response.WriteHeader(http.StatusServiceUnavailable)
		}
	}))
	t.Cleanup(api.Close)
	w, _ := startReadyPlugin(t, "notifier", "NOTIFY_HOST="+api.Listener.Addr().String(), "NOTIFY_TOKEN=t0ken")
	w.awaitDone("notifier.orders", w.publish("o1")...)

	mu.Lock()
	defer mu.Unlock()
	const want = `POST /notifications o1 Bearer t0ken {"order": "o1"}`
	if !slices.Equal(requests, []string{want, want}) {
		t.Fatalf("got the requests %q", requests)
	}
	if waited := arrivals[1].Sub(arrivals[0]); waited < 2*time.Second {
		t.Errorf("it came back after %v", waited)
	}
}
