package meter

import (
	"bytes"
	"strings"
	"testing"

	"github.com/tetratelabs/wazero"
	"pgregory.net/rapid"

	w "github.com/kzhost/kzhost/internal/wasm/wasmtest"
)

// dispatcher draws a function in the shape that Go's compiler makes, with near
// misses. It takes its first state, and returns a hash of the way that it went.
func dispatcher(t *rapid.T) []byte {
	const state, hash, steps = "\x00", "\x01", "\x02" // its locals
	small := func(name string, low, high int) string {
		return string([]byte{byte(rapid.IntRange(low, high).Draw(t, name)) & 0x7f})
	}
	blocks := rapid.IntRange(1, 6).Draw(t, "blocks")
	targets := rapid.IntRange(0, 8).Draw(t, "targets")

	code := "\x02\x40\x03\x40" + strings.Repeat("\x02\x40", blocks) + "\x20" + state + "\x0e" + string(rune(targets))
	for range targets + 1 {
		target := rapid.IntRange(0, blocks).Draw(t, "target")
		code += string(rune(target + target/blocks)) // any label but the loop's own
	}
	for i := range blocks {
		code += "\x0b\x20" + hash + "\x41\x1f\x6c\x41" + string(rune(i+1)) + "\x6a\x20" + state + "\x6a\x21" + hash
		code += "\x20" + steps + "\x41\x01\x6a\x22" + steps + "\x41\x20\x4b\x04\x40\x20" + hash + "\x0f\x0b"
		// Blocks that open here stand where ended ones stood.
		nesting := rapid.IntRange(0, 3).Draw(t, "nesting")
		code += strings.Repeat("\x02\x40", nesting) + "\x20" + steps + "\x41" + small("mask", 0, 3) + "\x71\x04\x40"
		code += "\x41" + small("next", -1, 9) + "\x21" + rapid.SampledFrom([]string{state, state, state, hash}).Draw(t, "local")
		code += "\x0c" + string(rune(blocks-i+nesting)) + strings.Repeat("\x0b", nesting+1)
	}
	return w.Module(
		w.Section(w.Types, "\x60\x01\x7f\x01\x7f"), w.Section(w.Functions, "\x00"), onePage(),
		w.Section(w.Exports, w.Sized("run")+"\x00\x00"),
		w.Section(w.Code, w.Sized("\x01\x02\x7f"+code+"\x0b\x0b\x20"+hash+"\x0b")),
	)
}

func TestDirectJumpsGoWhereTheDispatchWould(t *testing.T) {
	ctx := t.Context()
	r := wazero.NewRuntimeWithConfig(ctx, wazero.NewRuntimeConfigInterpreter())
	defer r.Close(ctx)
	rapid.Check(t, func(t *rapid.T) {
		original := dispatcher(t)
		metered, err := Instrument(original)
		if err != nil {
			t.Fatal(err)
		}
		var ways [2][10]uint64
		for i, wasm := range [][]byte{original, metered} {
			module, err := r.Instantiate(ctx, wasm)
			if err != nil {
				t.Fatal(err)
			}
			for first := range ways[i] {
				results, err := module.ExportedFunction("run").Call(ctx, uint64(first))
				if err != nil {
					t.Fatal(err)
				}
				ways[i][first] = results[0]
			}
		}
		if ways[0] != ways[1] {
			t.Fatalf("original: %v\nmetered:  %v", ways[0], ways[1])
		}
	})
}

func TestAJumpForwardSkipsTheLoop(t *testing.T) {
	const jump = "\x41\x01\x21\x00\x0c"
	wasm := w.Module(noArguments(), onePage(), w.Section(w.Code,
		w.Sized("\x01\x01\x7f\x03\x40\x02\x40\x02\x40\x20\x00\x0e\x01\x00\x01\x0b"+jump+"\x01\x0b\x0b\x0b")))
	if !bytes.Contains(mustInstrument(t, wasm), []byte(jump+"\x00")) {
		t.Error("the jump still goes round the loop")
	}
}
