package test

import (
	"strings"
	"testing"

	"github.com/kzhost/kzhost/internal/wasm/wasmtest"
)

func TestReloadingAModuleThatIsHardToCompileLeavesTheHostAlone(t *testing.T) {
	t.Parallel()
	w := newWorld(t, setup{})
	h := w.start()
	w.writeFile("hard.wasm", string(wasmtest.HardToCompile()["locals"]))
	w.configure("queues: [{name: jobs, wasm: hard.wasm}]", "")
	h.reload("failed")
	if grown := h.metric("go_memstats_sys_bytes"); grown == 0 || grown > 128*mebibyte {
		t.Errorf("the host has grown to %d MiB", grown/mebibyte)
	}
	eventually(t, "the limit is logged", func() bool { return strings.Contains(h.log.String(), "the limit for its size") })
	w.awaitHandled(w.insert("after")...)
}
