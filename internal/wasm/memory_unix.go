//go:build unix

package wasm

import "syscall"

// reserve maps memory outside Go's heap, so that guests do not raise the
// collector's target, and a discarded one's pages go back to the system at once.
func reserve(size int) ([]byte, error) {
	return syscall.Mmap(-1, 0, size, syscall.PROT_READ|syscall.PROT_WRITE, syscall.MAP_ANON|syscall.MAP_PRIVATE)
}

func unreserve(reserved []byte) {
	_ = syscall.Munmap(reserved) // fails only for what reserve did not return
}
