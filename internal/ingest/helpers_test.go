package ingest

import (
	"os"
	"path/filepath"
	"testing"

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

func load(t *testing.T, file string) *config.Config {
	t.Helper()
	path := filepath.Join(t.TempDir(), "kzhost.yaml")
	must(t, os.WriteFile(path, []byte(file), 0o600))
	cfg, err := config.Load(path, nil)
	must(t, err)
	return cfg
}
