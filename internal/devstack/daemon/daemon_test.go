package daemon

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestPortStaysReservedWhileNothingListens(t *testing.T) {
	home, err := NewHome("test", AnyUser, 1)
	if err != nil {
		t.Fatal(err)
	}
	defer home.Close()
	if p, err := reserve(home.Port(0)); err == nil {
		p.reservation.Close()
		t.Error("a port was reserved twice")
	}
}

func TestLocatePrefersOverrideThenPrefixThenNewestThenPath(t *testing.T) {
	root := t.TempDir()
	t.Setenv("KZDEV_PREFIX", filepath.Join(root, "prefix"))
	t.Setenv("PATH", filepath.Join(root, "path"))
	p := Package{Name: "db", Programs: []string{"dbd"}, Dirs: []string{filepath.Join(root, "v*")}, Install: "apt-get install db"}

	if _, err := p.Locate(); err == nil || !strings.Contains(err.Error(), p.Install) {
		t.Errorf("with nothing installed: got %v, want how to install it", err)
	}
	for _, place := range []string{"path", "v15", "v18", "prefix/db/bin", "override"} {
		dir := filepath.Join(root, place)
		if place == "override" {
			t.Setenv("KZDEV_DB_BIN", dir)
			if got, err := p.Locate(); err == nil {
				t.Errorf("an override that holds nothing fell back to %s", got)
			}
		}
		if err := os.MkdirAll(dir, 0o755); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(filepath.Join(dir, "dbd"), nil, 0o755); err != nil {
			t.Fatal(err)
		}
		if got, err := p.Locate(); got != dir {
			t.Errorf("got %q, %v, want %s", got, err, dir)
		}
	}
}
