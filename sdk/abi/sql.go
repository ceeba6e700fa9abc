package abi

import (
	"fmt"
	"slices"
)

// Statement names one of a plugin's statements, with its arguments. Nil is NULL.
type Statement struct {
	Name string
	Args [][]byte
}

// Encode returns the frame that exec and query take.
func (s Statement) Encode() []byte {
	size := 4 + len(s.Name)
	for _, arg := range s.Args {
		size += 4 + len(arg)
	}
	frame := AppendString(make([]byte, 0, size), s.Name)
	for _, arg := range s.Args {
		frame = AppendValue(frame, arg)
	}
	return frame
}

// DecodeStatement returns a statement that shares no memory with frame.
func DecodeStatement(frame []byte) (Statement, error) {
	if len(frame) > MaxEffectBytes {
		return Statement{}, fmt.Errorf("a statement's arguments may have at most %d MiB", MaxEffectBytes>>20)
	}
	r := NewReader(slices.Clone(frame))
	s := Statement{Name: r.Text()}
	for r.More() {
		if len(s.Args) == MaxArguments {
			return Statement{}, fmt.Errorf("a statement may have at most %d arguments", MaxArguments)
		}
		s.Args = append(s.Args, r.Value())
	}
	return s, r.Err()
}

// Rows is the answer to a query. Each row has a value for each column.
type Rows struct {
	Columns []string
	Values  [][][]byte
}

// Encode returns the frame that answers a query.
func (rows Rows) Encode() []byte {
	frame := AppendNumber(AppendNumber(nil, len(rows.Columns)), len(rows.Values))
	for _, column := range rows.Columns {
		frame = AppendString(frame, column)
	}
	for _, row := range rows.Values {
		for _, value := range row {
			frame = AppendValue(frame, value)
		}
	}
	return frame
}

// DecodeRows reads a frame that the host wrote. The result shares the frame's memory.
func DecodeRows(frame []byte) Rows {
	r := NewReader(frame)
	rows := Rows{Columns: make([]string, r.Number()), Values: make([][][]byte, r.Number())}
	for i := range rows.Columns {
		rows.Columns[i] = r.Text()
	}
	for i := range rows.Values {
		rows.Values[i] = make([][]byte, len(rows.Columns))
		for j := range rows.Columns {
			rows.Values[i][j] = r.Value()
		}
	}
	return rows
}
