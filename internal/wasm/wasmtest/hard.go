package wasmtest

import "strings"

// HardToCompile returns valid modules of some 30 KB, whose cost to compile grows with the square of that.
func HardToCompile() map[string][]byte {
	const n = 3000
	var readAll strings.Builder
	for local := range n {
		readAll.WriteString("\x20" + number(local) + "\x1a")
	}
	module := func(globals, body string) []byte {
		return Module(Section(Types, "\x60\x00\x00"), Section(Functions, "\x00"), Section(Memories, "\x00\x01"), globals, Section(Code, body))
	}
	return map[string][]byte{
		// Each local is looked for in each loop.
		"locals": module("", Sized("\x01"+number(n)+"\x7f"+strings.Repeat("\x03\x40", n)+readAll.String()+strings.Repeat("\x0b", n+1))),
		// Each global is read again after each call.
		"globals": module(RawSection(Globals, number(n)+strings.Repeat("\x7f\x01\x41\x00\x0b", n)), Body(strings.Repeat("\x10\x00", 3*n))),
	}
}
