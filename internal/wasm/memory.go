package wasm

import (
	"fmt"
	"math"

	"github.com/tetratelabs/wazero/experimental"
)

// memory is a guest's linear memory. Its whole limit is reserved as address
// space, which costs nothing until the guest touches it, so growing never copies.
type memory struct {
	reserved  []byte
	size      int
	exhausted bool // the guest asked for more than the limit
	onKnock   func()
}

func newMemory(limit int64, onKnock func()) (*memory, error) {
	reserved, err := reserve(int(min(limit, math.MaxInt)))
	if err != nil {
		return nil, fmt.Errorf("reserve %s of memory: %w", mebibytes(limit), err)
	}
	return &memory{reserved: reserved, onKnock: onKnock}, nil
}

// knock returns a number of bytes that is too large ever to be granted. Metered code that is out of
// fuel calls memory.grow with it, as a way to call the host without an import: Reallocate
// recognises the amount and runs onKnock.
//
// wazero rejects the request before Reallocate if it exceeds the module's own maximum or 4 GiB.
// Such a guest can still be stopped, but is not held to its time slices.
func (m *memory) knock() uint64 {
	return (uint64(len(m.reserved))/pageSize + 1) * pageSize
}

// wipe makes the memory as new. A guest cannot have written past its size.
func (m *memory) wipe() {
	clear(m.reserved[:m.size])
	m.size = 0
}

// Allocate implements experimental.MemoryAllocator, for the one memory of one instance.
func (m *memory) Allocate(_, _ uint64) experimental.LinearMemory { return m }

// Reallocate implements experimental.LinearMemory.
func (m *memory) Reallocate(size uint64) []byte {
	if size == uint64(m.size)+m.knock() {
		m.onKnock()
		return nil
	}
	if size > uint64(len(m.reserved)) {
		m.exhausted = true
		return nil
	}
	m.size = int(size)
	return m.reserved[:size:size]
}

// Free does nothing, and instance.close unmaps the memory. wazero calls Free too early for a guest
// that exits, in the middle of its call, and not at all if instantiation fails.
func (*memory) Free() {}
