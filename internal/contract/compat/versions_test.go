package compat

import (
	"path/filepath"
	"testing"

	"github.com/kzhost/kzhost/internal/config"
)

func TestALaterVersionMustBeExpectedOrRouted(t *testing.T) {
	const unexpected, unrouted = "expects only others", "would be dead-lettered"
	for _, c := range []struct{ added, expects, queue, want string }{
		{"a.v3", "", "bind: a, wasm: p", unexpected},
		{"a.v3", "", "bind: a.#, wasm: p", unexpected},
		{"a.v3", "", "wasm: p", unexpected},
		{"a.v3", "", "bind: {exchange: all, key: b}, wasm: p", unexpected},
		{"a.v3", "", "bind: a, routes: [{match: a, version: 4, wasm: p}, {match: a, wasm: p}]", unexpected},
		{"a.v3", "", "bind: a, routes: [{match: a, wasm: p}, {match: '*', version: 3, wasm: p}]", unexpected},
		{"a.v3", "", "bind: a, routes: [{match: a, version: 2, wasm: p}]", unrouted},
		{"a.v3", "a.v3", "bind: a, routes: [{match: a, version: 2, wasm: p}]", unrouted},
		{"a.v3", "a.v3", "bind: a, wasm: p", ""},
		{"a.v3", "", "bind: a, routes: [{match: a, version: 3, wasm: p}, {match: a, wasm: p}]", ""},
		{"a.v3", "", "bind: a.#, routes: [{match: a.v3, wasm: p}, {match: '#', wasm: p}]", ""},
		{"a.v3", "", "bind: a.v2, wasm: p", ""},
		{"a.v3.v3", "", "bind: a, wasm: p", ""},
		{"a.v1", "", "bind: a, wasm: p", ""},
		{"b.v3", "", "bind: '#', wasm: p", ""},
	} {
		dir := write(t, files{"kzhost.yaml": "broker: {url: 'amqp://mq'}\ndedup: {store: none}\n" +
			"exchanges: {others: [{name: all, type: fanout}]}\nqueues: [{name: q, " + c.queue + "}]"})
		cfg, err := config.Load(filepath.Join(dir, "kzhost.yaml"), nil)
		must(t, err)
		expected := files{"a.v2.json": "{}"}
		if c.expects != "" {
			expected[c.expects+".json"] = "{}"
		}
		t.Run(c.added+" "+c.queue, func(t *testing.T) {
			var err error
			if found := surprises(load(t, files{"a.v2.json": "{}", c.added + ".json": "{}"}), load(t, expected), cfg.Queues[0], cfg.Exchanges); found != nil {
				err = found
			}
			wantError(t, err, c.want)
		})
	}
}
