package config

import (
	"strings"
	"testing"
)

func TestAPluginsGrantsAreResolved(t *testing.T) {
	q := mustLoad(t, base+`
queues:
  - name: q
    on-done: UPDATE t SET done = true WHERE id = $1
    wasm:
      path: p.wasm
      sha256: `+strings.Repeat("Ab", 32)+`
      allow-hosts: [API.example.com, "[::1]:8080"]
      sql:
        plain: "-- why\n(SELECT $1)"
        counted: {statement: DELETE FROM t, rows: 0}
`).Queues[0]
	equal(t, q.OnDone, "UPDATE t SET done = true WHERE id = $1")
	equal(t, q.Wasm.SHA256, strings.Repeat("ab", 32))
	equal(t, q.Wasm.AllowHosts, []string{"api.example.com", "[::1]:8080"})
	equal(t, q.Wasm.SQL, map[string]Statement{"plain": {SQL: "-- why\n(SELECT $1)"}, "counted": {SQL: "DELETE FROM t", Rows: new(0)}})
}

func TestGrantsThatCannotKeepAPromiseAreRefused(t *testing.T) {
	for settings, want := range map[string]string{
		`wasm: {path: p, sql: {a: COMMIT}}`:                         "queues[0].wasm.sql.a",
		`wasm: {path: p, sql: {a: "/* SELECT */ SET x = 1"}}`:       "must be one INSERT",
		`wasm: {path: p, sql: {a: {statement: SELECT 1, row: 1}}}`:  "did you mean rows?",
		`wasm: {path: p, sql: {a: SELECT 1}}, dedup: {store: none}`: "wasm.sql: commits together with the dedup record",
		`wasm: p, on-done: SELECT 1, dedup: {store: memory}`:        "on-done: commits together with the dedup record",
		`on-done: SELECT 1`:                                          "this queue has none",
		`wasm: {path: p, sha256: abc}`:                               "64 hexadecimal digits",
		`wasm: {path: p, allow-hosts: "https://api.example.com"}`:    "must be a host or host:port",
		`wasm: {path: p, allow-hosts: "*.example.com"}`:              "must be a host or host:port",
		`wasm: {path: p, allow-hosts: "user@api.example.com:99999"}`: "must be a host or host:port",
	} {
		if got := refusal(t, base+"queues: [{name: q, "+settings+"}]"); !strings.Contains(got, want) || strings.Contains(got, "\n") {
			t.Errorf("%s:\n%s", settings, got)
		}
	}
}
