package scaffold_test

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"github.com/kzhost/kzhost/internal/config"
	"github.com/kzhost/kzhost/internal/scaffold"
)

func TestStarterLoadsWithItsTwoVariables(t *testing.T) {
	path := filepath.Join(t.TempDir(), "kzhost.yaml")
	if err := scaffold.Init(path); err != nil {
		t.Fatal(err)
	}
	c, err := config.Load(path, []string{"AMQP_URL=amqp://localhost", "DATABASE_URL=postgres://localhost/app"})
	if err != nil {
		t.Fatal(err)
	}
	if c.Broker.URLs[0] != "amqp://localhost" || c.Database.URL != "postgres://localhost/app" {
		t.Error("the starter does not take its URLs from AMQP_URL and DATABASE_URL")
	}
	if len(c.Outbox.Tables) != 1 || len(c.Queues) != 1 || !c.Queues[0].Consumed() {
		t.Errorf("want one table and one consumed queue, got %+v", c)
	}
}

func TestInitNeverOverwrites(t *testing.T) {
	path := filepath.Join(t.TempDir(), "kzhost.yaml")
	if err := os.WriteFile(path, []byte("mine"), 0o600); err != nil {
		t.Fatal(err)
	}
	if err := scaffold.Init(path); !errors.Is(err, fs.ErrExist) {
		t.Errorf("got %v, want a refusal", err)
	}
	if data, _ := os.ReadFile(path); string(data) != "mine" {
		t.Errorf("the file now holds %q", data)
	}
}

func TestInitReportsAMissingFolder(t *testing.T) {
	if err := scaffold.Init(filepath.Join(t.TempDir(), "absent", "kzhost.yaml")); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("got %v", err)
	}
}
