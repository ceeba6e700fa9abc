package meter

import "encoding/binary"

// Go's compiler makes a function one loop that begins with a br_table over nested
// blocks. Every jump sets a local and goes round that loop, which costs an
// indirect branch and a charge of fuel. A jump forward can go straight to the end
// of its block instead. The local is still set, so the code does the same.

// jumps follows the control flow of one function, an instruction at a time.
type jumps struct {
	labels []label // the open blocks, outermost first
	opened int
	recent [2]operation // the previous instruction, and the one before
	// head is how many labels were open at the last loop, while only empty blocks
	// and a local.get have followed it; otherwise 0.
	head int
}

type operation struct {
	op    opcode
	index uint32
}

type label struct {
	id       int
	dispatch *dispatch // of a loop that begins with one
}

// dispatch is a br_table on a local, at the start of a loop.
type dispatch struct {
	local   uint32
	targets []uint32 // as depths from the br_table; the last is the default
	depth   int      // how many labels were open there
	blocks  int      // how many of them are inside the loop
	lastID  int      // of the innermost
}

// rewrite appends an instruction, or a faster one that does the same.
func (j *jumps) rewrite(out []byte, o operation, code []byte) []byte {
	head := j.head
	j.head = 0
	switch o.op {
	case opBlock, opLoop, opIf:
		j.opened++
		j.labels = append(j.labels, label{id: j.opened})
		switch empty := code[len(code)-1] == typeEmpty && len(code) == 2; {
		case empty && o.op == opLoop:
			j.head = len(j.labels)
		case empty && o.op == opBlock && j.recent[0].op != opLocalGet:
			j.head = head
		}
	case opEnd:
		j.labels = j.labels[:max(len(j.labels)-1, 0)]
	case opLocalGet:
		if j.recent[0].op == opBlock {
			j.head = head
		}
	case opBrTable:
		if head > 0 && j.recent[0].op == opLocalGet {
			out = j.beginDispatch(out, head, code)
		}
	case opBr:
		if depth, ok := j.shortcut(o.index); ok {
			code = appendU32([]byte{opBr}, depth)
		}
	}
	j.recent = [2]operation{o, j.recent[0]}
	return append(out, code...)
}

// beginDispatch notes a dispatch, and spares a call that has just begun its
// indirect branch. The local's value is on the stack, and stays there.
func (j *jumps) beginDispatch(out []byte, loop int, code []byte) []byte {
	d := &dispatch{local: j.recent[0].index, depth: len(j.labels), blocks: len(j.labels) - loop, lastID: j.opened}
	_, width := binary.Uvarint(code[1:]) // the count
	for rest := code[1+width:]; len(rest) > 0; rest = rest[width:] {
		var target uint64
		target, width = binary.Uvarint(rest)
		d.targets = append(d.targets, uint32(target))
	}
	j.labels[loop-1].dispatch = d
	if int(d.targets[0]) < d.blocks {
		out = appendU32(append(out, opI32Eqz, opBrIf), d.targets[0])
		out = appendU32(append(out, opLocalGet), d.local)
	}
	return out
}

// shortcut returns the depth of the block that a br would reach by way of a
// dispatch, if the two instructions before it fix that, and it lies ahead.
func (j *jumps) shortcut(depth uint32) (uint32, bool) {
	set, constant := j.recent[0], j.recent[1]
	if int(depth) >= len(j.labels) || set.op != opLocalSet || constant.op != opI32Const {
		return 0, false
	}
	d := j.labels[len(j.labels)-1-int(depth)].dispatch
	if d == nil || d.local != set.index {
		return 0, false
	}
	target := int(d.targets[min(int(constant.index), len(d.targets)-1)])
	place := d.depth - 1 - target
	if target >= d.blocks || place >= len(j.labels) || j.labels[place].id != d.lastID-target {
		return 0, false // that block has ended, so the jump goes back
	}
	return uint32(len(j.labels) - 1 - place), true
}
