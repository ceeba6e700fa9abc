package wasm

import (
	"strings"
	"testing"

	"github.com/kzhost/kzhost/internal/wasm/wasmtest"
)

func TestAModuleThatIsHardToCompileIsRefused(t *testing.T) {
	for name, wasm := range wasmtest.HardToCompile() {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			path := writeModule(t, wasm)
			for range 2 { // the first trial must leave nothing that passes for native code
				if _, err := tryLoad(t, queue(path)); err == nil || !strings.Contains(err.Error(), "the limit for its size") {
					t.Fatalf("got %v", err)
				}
			}
		})
	}
}
