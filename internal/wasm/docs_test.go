package wasm

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/kzhost/kzhost/internal/config"
	"github.com/kzhost/kzhost/internal/message"
	"github.com/kzhost/kzhost/internal/wasm/wasmtest"
)

// codeBlock returns a page's first block in the given language.
func codeBlock(t *testing.T, page, language string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join("..", "..", "docs", page))
	if err != nil {
		t.Fatal(err)
	}
	_, rest, found := strings.Cut(string(text), "```"+language+"\n")
	if !found {
		t.Fatalf("%s has no %s block", page, language)
	}
	block, _, _ := strings.Cut(rest, "```")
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
	checkout, err := filepath.Abs(filepath.Join("..", ".."))
	if err != nil {
		t.Fatal(err)
	}
	dir := t.TempDir()
	save(t, dir, "main.go", codeBlock(t, "plugins.md", "go"))
	build := exec.Command("sh", "-ec", codeBlock(t, "plugins.md", "sh"))
	build.Dir = dir
	build.Env = append(build.Environ(), "KZHOST_SRC="+checkout, "GOPROXY=off", "GOFLAGS=", "GOMODCACHE="+t.TempDir())
	if output, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}

	const rest = "broker: {url: \"amqp://localhost\"}\ndedup: {store: memory}\n"
	cfg, err := config.Load(save(t, dir, "kzhost.yaml", rest+codeBlock(t, "plugins.md", "yaml")), nil)
	if err != nil {
		t.Fatal(err)
	}
	f, err := tryLoad(t, cfg.Queues[0])
	if err != nil {
		t.Fatal(err)
	}
	wantDone(t, f.send("evt.user.registered", `{"name": "new user"}`))
	wantContains(t, f.log.String(), `msg=Hello plugin=welcome.wasm message_id=m-1 guest.name="new user"`)
	if got := f.send("evt.user.registered", `{}`); got.Kind != message.Permanent || got.Reason != "the user has no name" {
		t.Errorf("got %+v", got)
	}
}

func TestABIPageExampleWorks(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	path := filepath.Join(dir, "plugin.wasm")
	if err := wasmtest.BuildRust(save(t, dir, "plugin.rs", codeBlock(t, "abi.md", "rust")), path); err != nil {
		t.Fatal(err)
	}
	f := mustLoad(t, path)
	wantDone(t, f.send("evt.order.paid", "{}"))
	wantContains(t, f.log.String(), "msg=handled", "guest.type=evt.order.paid")
	if got := f.send("evt.order.paid", ""); got.Kind != message.Permanent || got.Reason != "the body is empty" {
		t.Errorf("got %+v", got)
	}
}
