package compat

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/kzhost/kzhost/internal/config"
	"github.com/kzhost/kzhost/internal/contract"
)

type files = map[string]string

func loadDir(dir string) (*contract.Set, error) { return contract.Load(config.Contracts{Dir: dir}) }

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func write(t testing.TB, fs files) string {
	t.Helper()
	dir := t.TempDir()
	for name, text := range fs {
		must(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o700))
		must(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
	}
	return dir
}

func load(t testing.TB, fs files) *contract.Set {
	t.Helper()
	set, err := loadDir(write(t, fs))
	must(t, err)
	return set
}

// only returns a set with one contract, for "e" at version 1.
func only(t testing.TB, schema string) *contract.Set {
	t.Helper()
	return load(t, files{"e.v1.json": schema})
}

// wantError expects no error if part is empty.
func wantError(t *testing.T, err error, part string) {
	t.Helper()
	if (err == nil) != (part == "") || err != nil && !strings.Contains(err.Error(), part) {
		t.Errorf("got %.500v, want %q", err, part)
	}
}

func list(n int, item func(int) string) string {
	items := make([]string, n)
	for i := range items {
		items[i] = item(i)
	}
	return "[" + strings.Join(items, ",") + "]"
}

const (
	orderSchema = `{"type":"object","required":["orderId","customerId","amount","currency","placedAt"],"properties":{
		"orderId":{"type":"string","format":"uuid"},"customerId":{"type":"integer"},"amount":{"type":"integer","minimum":1},
		"currency":{"enum":["EUR","USD"]},"placedAt":{"type":"string","format":"date-time"},
		"email":{"type":"string","maxLength":200},"gift":{"type":"boolean"},"note":{"type":["string","null"]}}}`
	order = `{"orderId": "7d1c3a52-9f0e-4b7a-8c55-2e6f1a9b0d34", "customerId": 481516, "amount": 12950, "currency": "EUR", ` +
		`"placedAt": "2030-01-02T14:13:01Z", "email": "customer@example.com", "gift": false, "note": "leave it at the door, by the bell"}`
)
