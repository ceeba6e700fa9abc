package plugindev

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/kzhost/kzhost/internal/config"
	"github.com/kzhost/kzhost/internal/message"
	"github.com/kzhost/kzhost/internal/wasm"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// codeBlock returns one of the plugins page's blocks in the given language, counted from 1.
func codeBlock(t *testing.T, language string, n int) string {
	t.Helper()
	page, err := os.ReadFile("../../docs/plugins.md")
	must(t, err)
	blocks := strings.Split(string(page), "```"+language+"\n")
	if len(blocks) <= n {
		t.Fatalf("the page has no %s block %d", language, n)
	}
	block, _, _ := strings.Cut(blocks[n], "```")
	return block
}

func save(t *testing.T, dir, name, text string) string {
	t.Helper()
	must(t, writeFile(dir, name, []byte(text)))
	return filepath.Join(dir, name)
}

func TestPluginsPageWorksOutsideTheCheckout(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "notes")
	must(t, New(dir))
	save(t, dir, "main.go", codeBlock(t, "go", 1))
	save(t, dir, "main_test.go", codeBlock(t, "go", 2))
	test := exec.Command("go", "test")
	test.Dir = dir
	test.Env = append(test.Environ(), "GOPROXY=off", "GOFLAGS=", "GOMODCACHE="+t.TempDir())
	if output, err := test.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	if _, err := Build(t.Context(), dir, filepath.Join(dir, "plugin.wasm")); err != nil {
		t.Fatal(err)
	}

	const rest = "broker: {url: \"amqp://localhost\"}\ndatabase: {url: \"postgres://localhost\"}\n"
	cfg, err := config.Load(save(t, dir, "kzhost.yaml", rest+codeBlock(t, "yaml", 1)), nil)
	must(t, err)
	q := cfg.Queues[0]
	query := func(_ context.Context, statement message.Exec) (message.Rows, error) {
		if sql := q.Wasm.SQL[statement.Name].SQL; !strings.Contains(sql, "SELECT count") {
			t.Errorf("it asked %q", sql)
		}
		return message.Rows{Columns: []string{"count"}, Values: [][]message.Value{{[]byte("2")}}}, nil
	}
	t.Setenv("XDG_CACHE_HOME", t.TempDir()) // for the compiled plugin; Go's own cache is no longer needed
	plugin, err := wasm.Load(t.Context(), q, query, slog.New(slog.DiscardHandler))
	must(t, err)
	defer plugin.Close()
	got := plugin.Handle(t.Context(), Sample(cfg, q, message.Message{ID: "1", RoutingKey: "evt.note.written", Body: []byte(`{"text": "hello"}`)}))
	if got.Kind != message.Done {
		t.Fatalf("got %+v", got)
	}
	effects := fmt.Sprintf("%q %s", got.Effects.Execs, got.Effects.Events[0].Body)
	if !strings.Contains(effects, `{"note" ["hello"]}`) || !strings.Contains(effects, `{"earlier":2}`) {
		t.Errorf("got %s", effects)
	}
}
