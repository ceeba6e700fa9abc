package meter

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tetratelabs/wazero"
	"github.com/tetratelabs/wazero/api"
	"github.com/tetratelabs/wazero/imports/wasi_snapshot_preview1"

	w "github.com/kzhost/kzhost/internal/wasm/wasmtest"
)

// Instructions and sections for modules written by hand.
const (
	forever   = "\x03\x40\x0c\x00\x0b"
	zero      = "\x41\x00"
	manyBytes = "\x41\x80\x80\x80\x0a" // i32.const 20 MiB, more than a tank
	mostOfU32 = "\xff\xff\xff\xff\x0f"
)

func noArguments() string { return w.Section(w.Types, "\x60\x00\x00") + w.Section(w.Functions, "\x00") }
func onePage() string     { return w.Section(w.Memories, "\x00\x01") }

// running returns a module with a table and 32 MiB of memory that exports the instructions as "run".
func running(instructions string) []byte {
	return w.Module(
		noArguments(),
		w.Section(w.Tables, "\x70\x00\x80\x80\x40"),
		w.Section(w.Memories, "\x00\x80\x04"),
		w.Section(w.Exports, w.Sized("run")+"\x00\x00"),
		w.Section(w.Code, w.Body(instructions)),
	)
}

func mustInstrument(t *testing.T, wasm []byte) []byte {
	t.Helper()
	metered, err := Instrument(wasm)
	if err != nil {
		t.Fatal(err)
	}
	return metered
}

func instantiate(t *testing.T, wasm []byte) api.Module {
	t.Helper()
	r := wazero.NewRuntime(t.Context())
	t.Cleanup(func() { _ = r.Close(t.Context()) })
	wasi_snapshot_preview1.MustInstantiate(t.Context(), r)
	module, err := r.InstantiateWithConfig(t.Context(), wasm, wazero.NewModuleConfig().WithStartFunctions("_initialize"))
	if err != nil {
		t.Fatal(err)
	}
	return module
}

func TestRealModulesGiveTheSameResultsMetered(t *testing.T) {
	for name, build := range map[string]func(out string) error{
		"Go": func(out string) error { return w.BuildGo("testdata/workload", out) },
		"Rust": func(out string) error {
			return w.BuildRust("testdata/workload.rs", out, "-g", "-Ctarget-feature=+simd128,+bulk-memory")
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			path := filepath.Join(t.TempDir(), "workload.wasm")
			if err := build(path); err != nil {
				t.Fatal(err)
			}
			wasm, err := os.ReadFile(path)
			if err != nil {
				t.Fatal(err)
			}
			plain := instantiate(t, wasm).ExportedFunction("work")
			metered := instantiate(t, mustInstrument(t, wasm)).ExportedFunction("work")
			for seed := range uint64(3) {
				want, wantErr := plain.Call(t.Context(), seed)
				got, gotErr := metered.Call(t.Context(), seed)
				if err := errors.Join(wantErr, gotErr); err != nil {
					t.Fatal(err)
				}
				if got[0] != want[0] {
					t.Errorf("seed %d: got %d, want %d", seed, got[0], want[0])
				}
			}
		})
	}
}

// Each of these ends by itself, so a missing charge fails the test instead of hanging it.
func TestStoppedGuestTrapsWithinATank(t *testing.T) {
	const (
		entries = "\x41\x80\x80\xc0\x00" // i32.const 1<<20
		counter = zero + "\x28\x02\x00"
		add1    = zero + counter + "\x41\x01\x6a\x36\x02\x00"
		below   = counter + entries + "\x49" // counter < 1<<20
	)
	// Each call makes two more, until the depth at address 0 is 20.
	recursion := add1 + counter + "\x41\x14\x49\x04\x40\x10\x00\x10\x00\x0b" + zero + counter + "\x41\x01\x6b\x36\x02\x00"
	for name, instructions := range map[string]string{
		"loop":             "\x01\x03\x40" + add1 + below + "\x0d\x00\x0b",
		"loop at entry":    "\x02\x40\x03\x40" + add1 + below + "\x0d\x00\x0b\x0b",
		"few long passes":  "\x03\x40" + add1 + strings.Repeat("\x01", 1<<16) + counter + "\x41\x80\x04\x49\x0d\x00\x0b",
		"recursion":        recursion,
		"memory.fill":      zero + zero + manyBytes + "\xfc\x0b\x00",
		"memory.copy":      zero + zero + manyBytes + "\xfc\x0a\x00\x00",
		"table.fill, many": strings.Repeat(zero+"\xd0\x70"+entries+"\xfc\x11\x00", 17),
		"table.copy, many": strings.Repeat(zero+zero+entries+"\xfc\x0e\x00\x00", 17),
	} {
		t.Run(name, func(t *testing.T) {
			metered := mustInstrument(t, running(instructions))
			if _, err := instantiate(t, metered).ExportedFunction("run").Call(t.Context()); err != nil {
				t.Fatalf("not stopped: %v", err)
			}
			module := instantiate(t, metered)
			module.ExportedGlobal(ExportStop).(api.MutableGlobal).Set(1)
			if _, err := module.ExportedFunction("run").Call(t.Context()); err == nil || !strings.Contains(err.Error(), "unreachable") {
				t.Errorf("stopped: got %v, want a trap", err)
			}
		})
	}
}

func TestStartFunctionIsLeftToTheHost(t *testing.T) {
	trapsAtStart := w.Module(noArguments(), onePage(), w.RawSection(w.Start, "\x00"), w.Section(w.Code, w.Body("\x00")))
	module := instantiate(t, mustInstrument(t, trapsAtStart))
	if _, err := module.ExportedFunction(ExportStart).Call(t.Context()); err == nil {
		t.Error("the export is not the start function")
	}
}

func TestTablesCannotGrowWithoutEnd(t *testing.T) {
	trapUnlessGrowFails := "\xd0\x70\x41\x01\xfc\x0f\x00\x41\x7f\x47\x04\x40\x00\x0b"
	module := instantiate(t, mustInstrument(t, running(trapUnlessGrowFails)))
	if _, err := module.ExportedFunction("run").Call(t.Context()); err != nil {
		t.Error("a table grew past the limit")
	}
}

func TestNamesAreKeptAndDWARFIsDropped(t *testing.T) {
	names := w.RawSection(w.Custom, w.Sized("name")+w.Section(1, "\x00"+w.Sized("culprit")))
	dwarf := w.RawSection(w.Custom, w.Sized(".debug_line")+"offsets")
	metered := mustInstrument(t, append(running("\x00"), dwarf+names...))
	if bytes.Contains(metered, []byte(".debug_line")) {
		t.Error("DWARF was kept")
	}
	_, err := instantiate(t, metered).ExportedFunction("run").Call(t.Context())
	if err == nil || !strings.Contains(err.Error(), "culprit") {
		t.Errorf("the trace does not name the function: %v", err)
	}
}

// refused returns modules that must not be metered, by a part of the reason.
func refused() map[string][]byte {
	withLocals := func(count string, functions int) []byte {
		body := w.Sized("\x01" + count + "\x7f\x0b")
		return w.Module(onePage(), w.RawSection(w.Code, string([]byte{byte(functions)})+strings.Repeat(body, functions)))
	}
	return map[string][]byte{
		"no global 0":                 running("\x42\x00\x24\x00"),
		"no global 1":                 w.Module(onePage(), w.Section(w.Exports, w.Sized("g")+"\x03\x01")),
		"no global 2":                 w.Module(onePage(), w.Section(w.Data, "\x00\x23\x02\x0b\x00")),
		"is reserved":                 w.Module(onePage(), w.Section(w.Exports, w.Sized(ExportStop)+"\x02\x00")),
		"instruction 0x12":            running("\x12\x00"), // a tail call
		"instruction 0xfe":            running("\xfe\x03\x00"),
		"vector instruction":          running("\x00\xfd\x8c\x00" + forever + strings.Repeat("\x01", 11)),
		"no memory":                   w.Module(),
		"shared":                      w.Module(w.Section(w.Memories, "\x03\x01\x01")),
		"is not a function":           w.Module(w.Section(w.Imports, w.Sized("env")+w.Sized("memory")+"\x02\x00\x01")),
		"out of order":                w.Module(onePage(), onePage()),
		"entries in one":              w.Module(w.Section(w.Tables, "\x70\x00"+mostOfU32)),
		"too many locals, at byte 23": withLocals(mostOfU32, 1),
		"too many locals, at byte 29": withLocals("\xd0\x86\x03", 100), // 50,000 in each
		"cut short, at byte 15":       w.Module(w.RawSection(w.Functions, mostOfU32)),
		"cut short, at byte 22":       w.Module(w.RawSection(w.Custom, w.Sized("name")+w.RawSection(1, mostOfU32))),
		"has parameters or results":   w.Module(w.Section(w.Types, "\x60\x01\x7f\x00"), w.Section(w.Functions, "\x00"), w.RawSection(w.Start, "\x00")),
		"function 0 is not declared":  w.Module(noArguments(), onePage(), w.RawSection(w.Start, "\x00"), w.Section(w.Code, w.Body("\xd2\x00\x1a"))),
		"not a WebAssembly module":    []byte("#!/bin/sh\n"),
	}
}

func TestWhatCouldEscapeTheMeterIsRefused(t *testing.T) {
	for want, wasm := range refused() {
		if _, err := Instrument(wasm); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
