//go:build !unix

package wasm

func reserve(size int) ([]byte, error) { return make([]byte, size), nil }

func unreserve([]byte) {}
