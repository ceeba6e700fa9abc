package wasm

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/kzhost/kzhost/internal/config"
	"github.com/kzhost/kzhost/internal/message"
	"github.com/kzhost/kzhost/internal/scaffold"
	"github.com/kzhost/kzhost/internal/wasm/wasmtest"
)

// codeBlock returns one of a page's blocks in the given language, counted from 1.
func codeBlock(t *testing.T, page, language string, n int) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join("..", "..", "docs", page))
	if err != nil {
		t.Fatal(err)
	}
	blocks := strings.Split(string(text), "```"+language+"\n")
	if len(blocks) <= n {
		t.Fatalf("%s has no %s block %d", page, language, n)
	}
	block, _, _ := strings.Cut(blocks[n], "```")
	return block
}

func save(t *testing.T, dir, name, text string) string {
	t.Helper()
	path := filepath.Join(dir, name)
	if err := os.WriteFile(path, []byte(text), 0o644); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestPluginsPageWorksOutsideTheCheckout(t *testing.T) {
	t.Parallel()
	dir := filepath.Join(t.TempDir(), "notes")
	if err := scaffold.NewPlugin(dir); err != nil {
		t.Fatal(err)
	}
	save(t, dir, "main.go", codeBlock(t, "plugins.md", "go", 1))
	save(t, dir, "main_test.go", codeBlock(t, "plugins.md", "go", 2))
	test := exec.Command("go", "test")
	test.Dir = dir
	test.Env = append(test.Environ(), "GOPROXY=off", "GOFLAGS=", "GOMODCACHE="+t.TempDir())
	if output, err := test.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	if _, err := scaffold.Build(t.Context(), dir, filepath.Join(dir, "plugin.wasm")); err != nil {
		t.Fatal(err)
	}

	const rest = "broker: {url: \"amqp://localhost\"}\ndatabase: {url: \"postgres://localhost\"}\n"
	cfg, err := config.Load(save(t, dir, "kzhost.yaml", rest+codeBlock(t, "plugins.md", "yaml", 1)), nil)
	if err != nil {
		t.Fatal(err)
	}
	f, err := tryLoad(t, cfg.Queues[0])
	if err != nil {
		t.Fatal(err)
	}
	f.grants.query = func(_ context.Context, statement message.Exec) (message.Rows, error) {
		wantContains(t, cfg.Queues[0].Wasm.SQL[statement.Name].SQL, "SELECT count")
		return message.Rows{Columns: []string{"count"}, Values: [][]message.Value{{[]byte("2")}}}, nil
	}
	got := f.send("evt.note.written", `{"text": "hello"}`)
	wantDone(t, got)
	wantContains(t, fmt.Sprintf("%q %s", got.Effects.Execs, got.Effects.Events[0].Body), `{"note" ["hello"]}`, `{"earlier":2}`)
}

func TestABIPageExampleWorks(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	path := filepath.Join(dir, "plugin.wasm")
	if err := wasmtest.BuildRust(save(t, dir, "plugin.rs", codeBlock(t, "abi.md", "rust", 1)), path); err != nil {
		t.Fatal(err)
	}
	f := mustLoad(t, path)
	wantDone(t, f.send("evt.order.paid", "{}"))
	wantContains(t, f.log.String(), "msg=handled", "guest.type=evt.order.paid")
	if got := f.send("evt.order.paid", ""); got.Kind != message.Permanent || got.Reason != "the body is empty" {
		t.Errorf("got %+v", got)
	}
}
