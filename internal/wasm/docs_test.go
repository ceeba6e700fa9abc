package wasm

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/kzhost/kzhost/internal/message"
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
