package wasm

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/tetratelabs/wazero/api"

	"github.com/kzhost/kzhost/internal/message"
)

// The names of ABI 1, which docs/abi.md describes. Built plugins depend on them
// for good: an import may be added, and nothing may change.
const (
	importModule     = "kz_v1"
	exportHandle     = "kz_v1_handle"
	exportStart      = "kz_v1_start"
	exportMemory     = "memory"
	exportInitialize = "_initialize" // of a WASI reactor
	exportMain       = "_start"      // of a WASI command
)

// The results of the exports.
const (
	statusDone = iota
	statusFailed
	statusPermanent
	statusUnavailable
)

const (
	i32      = api.ValueTypeI32
	pageSize = 64 << 10

	howToBuild = "build the plugin with `GOOS=wasip1 GOARCH=wasm go build -buildmode=c-shared` " +
		"(for other languages, see docs/abi.md)"
)

// checkABI refuses a module that cannot be called, before any of it runs.
func (p *program) checkABI(memoryLimit int64) error {
	if err := checkExports(p.module.ExportedFunctions()); err != nil {
		return err
	}
	if err := p.checkImports(); err != nil {
		return err
	}
	memory := p.module.ExportedMemories()[exportMemory]
	if memory == nil {
		return fmt.Errorf("it does not export its memory as %q; %s", exportMemory, howToBuild)
	}
	if initial := int64(memory.Min()) * pageSize; initial > memoryLimit {
		return fmt.Errorf("it starts with %s of memory, over the limit of %s; raise wasm.memory",
			mebibytes(initial), mebibytes(memoryLimit))
	}
	return nil
}

func checkExports(exports map[string]api.FunctionDefinition) error {
	if exports[exportMain] != nil && exports[exportInitialize] == nil {
		return errors.New("it was built as a program, not as a library (in Go, without -buildmode=c-shared); " + howToBuild)
	}
	if exports[exportHandle] == nil {
		for name := range exports {
			var version int
			if _, err := fmt.Sscanf(name, "kz_v%d_handle", &version); err == nil && version != 1 {
				return fmt.Errorf("it was built for ABI %d, and this kzhost speaks ABI 1; "+
					"upgrade kzhost, or rebuild the plugin with this release's SDK", version)
			}
		}
		return fmt.Errorf("it does not export %s; import github.com/kzhost/kzhost/sdk, call sdk.Handle from func init(), and %s",
			exportHandle, howToBuild)
	}
	for name, want := range map[string]string{
		exportHandle:     "(i32, i32) -> (i32)",
		exportStart:      "() -> (i32)",
		exportInitialize: "() -> ()",
	} {
		if f := exports[name]; f != nil && signature(f) != want {
			return fmt.Errorf("it exports %s as %s; rebuild it with the type %s", name, signature(f), want)
		}
	}
	return nil
}

func (p *program) checkImports() error {
	for _, f := range p.module.ImportedFunctions() {
		from, name, _ := f.Import()
		var offered api.FunctionDefinition
		if module := p.runtime.Module(from); module != nil {
			offered = module.ExportedFunctionDefinitions()[name]
		}
		if offered == nil {
			return fmt.Errorf("it imports %.80q, which this kzhost does not provide; if its SDK is newer, upgrade kzhost, or else %s",
				from+"."+name, howToBuild)
		}
		if signature(f) != signature(offered) {
			return fmt.Errorf("it imports %s.%s as %s; rebuild it with the type %s", from, name, signature(f), signature(offered))
		}
	}
	return nil
}

func signature(f api.FunctionDefinition) string {
	list := func(types []api.ValueType) string {
		names := make([]string, len(types))
		for i, t := range types {
			names[i] = api.ValueTypeName(t)
		}
		return "(" + strings.Join(names, ", ") + ")"
	}
	return list(f.ParamTypes()) + " -> " + list(f.ResultTypes())
}

// appendHead encodes all of m but its body. New fields go at the end, where older plugins ignore them.
func appendHead(head []byte, m *message.Message) []byte {
	head = appendNumber(head, m.Attempt)
	head = appendNumber(head, m.Version())
	for _, text := range [...]string{m.ID, m.Type(), m.RoutingKey, m.CorrelationID()} {
		head = appendText(head, text)
	}
	size := 0
	for _, h := range m.Headers {
		size += 4 + len(h.Name) + 4 + len(h.Value)
	}
	head = slices.Grow(appendNumber(head, size), size)
	for _, h := range m.Headers {
		head = appendText(appendText(head, h.Name), h.Value)
	}
	return head
}

func appendNumber(frame []byte, n int) []byte {
	return binary.LittleEndian.AppendUint32(frame, uint32(n))
}

func appendText(frame []byte, text string) []byte {
	return append(appendNumber(frame, len(text)), text...)
}

// cutText splits the first length-prefixed string off a frame that the guest wrote.
func cutText(frame []byte) (text, rest []byte, ok bool) {
	if len(frame) < 4 {
		return nil, nil, false
	}
	n, frame := binary.LittleEndian.Uint32(frame), frame[4:]
	if uint64(n) > uint64(len(frame)) {
		return nil, nil, false
	}
	return frame[:n], frame[n:], true
}
