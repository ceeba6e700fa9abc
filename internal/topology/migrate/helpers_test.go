package migrate

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/kzhost/kzhost/internal/broker"
	"github.com/kzhost/kzhost/internal/config"
	"github.com/kzhost/kzhost/internal/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func load(t *testing.T, brokerURL, file string, env ...string) *config.Config {
	t.Helper()
	path := filepath.Join(t.TempDir(), "kzhost.yaml")
	must(t, os.WriteFile(path, []byte("dedup: {store: memory}\n"+file), 0o600))
	cfg, err := config.Load(path, append(env, "KZHOST_BROKER_URL="+brokerURL))
	must(t, err)
	return cfg
}

// connect loads a file for a fresh vhost.
func connect(t *testing.T, file string, env ...string) (*config.Config, *broker.Conn) {
	t.Helper()
	t.Parallel()
	cfg := load(t, testenv.Broker(t), file, env...)
	conn, err := broker.NewDialer(cfg.Broker).Dial(t.Context(), "test")
	must(t, err)
	t.Cleanup(conn.Close)
	return cfg, conn
}

func wantError(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Fatalf("got %v, want an error with %q", err, part)
		}
	}
}
