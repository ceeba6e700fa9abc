package wasmtest

import (
	"encoding/binary"
	"strings"
)

// Header begins every module.
const Header = "\x00asm\x01\x00\x00\x00"

// Section ids.
const (
	Custom = iota
	Types
	Imports
	Functions
	Tables
	Memories
	Globals
	Exports
	Start
	Elements
	Code
	Data
	DataCount
)

// Module encodes a module from sections.
func Module(sections ...string) []byte {
	return []byte(Header + strings.Join(sections, ""))
}

// Section encodes a section that holds a vector of items.
func Section(id byte, items ...string) string {
	return RawSection(id, number(len(items))+strings.Join(items, ""))
}

// RawSection encodes a section with the given content.
func RawSection(id byte, content string) string {
	return string([]byte{id}) + Sized(content)
}

// Body encodes a function that has no locals, and adds its final end.
func Body(instructions string) string {
	return Sized("\x00" + instructions + "\x0b")
}

// Sized puts its length before a name or another run of bytes.
func Sized(content string) string {
	return number(len(content)) + content
}

func number(n int) string {
	return string(binary.AppendUvarint(nil, uint64(n)))
}
