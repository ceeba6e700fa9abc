package sdk

import (
	"errors"
	"fmt"
	"reflect"
	"strings"

	"github.com/kzhost/kzhost/sdk/abi"
	"github.com/kzhost/kzhost/sdk/internal/pgtext"
)

// ErrNoRows is wrapped by the error of [Rows.Scan] when the query found nothing.
var ErrNoRows = errors.New("no rows")

// Rows is the whole result of a query, or its error.
type Rows struct {
	name string
	rows abi.Rows
	err  error
}

// Query runs one of the statements under the queue's wasm.sql at once, read-only.
// It sees what has committed, and so nothing that this call passed to Exec.
//
//	var balance int64
//	err := m.Query("balance", wallet).Scan(&balance)
func (*Message) Query(name string, args ...any) *Rows {
	statement, err := encodeStatement(name, args)
	if err != nil {
		return &Rows{err: fmt.Errorf("query %s: %w", name, err)}
	}
	result, answer := sendQuery(statement)
	if result != abi.OK {
		return &Rows{err: errors.New(string(answer))}
	}
	return &Rows{name: name, rows: abi.DecodeRows(answer)}
}

// Err returns the query's error, as Scan and All do.
func (r *Rows) Err() error { return r.err }

// Scan reads the first row, through one pointer for each column.
func (r *Rows) Scan(targets ...any) error {
	switch {
	case r.err != nil:
		return r.err
	case len(r.rows.Values) == 0:
		return r.errorf("%w", ErrNoRows)
	case len(targets) != len(r.rows.Columns):
		return r.errorf("it has %d column(s), but Scan got %d", len(r.rows.Columns), len(targets))
	}
	for i, target := range targets {
		pointer := reflect.ValueOf(target)
		if pointer.Kind() != reflect.Pointer || pointer.IsNil() {
			return r.errorf("Scan takes pointers, but got %T", target)
		}
		if err := r.parse(0, i, pointer.Elem()); err != nil {
			return err
		}
	}
	return nil
}

// All reads every row into the slice that target points to. For a slice of structs,
// each column goes to the field that has its name in a `db` tag, or else in its own
// name, ignoring case and underscores. Any other slice takes a single column.
func (r *Rows) All(target any) error {
	if r.err != nil {
		return r.err
	}
	pointer := reflect.ValueOf(target)
	if pointer.Kind() != reflect.Pointer || pointer.Elem().Kind() != reflect.Slice {
		return r.errorf("All takes a pointer to a slice, but got %T", target)
	}
	all := reflect.MakeSlice(pointer.Elem().Type(), len(r.rows.Values), len(r.rows.Values))
	for column, name := range r.rows.Columns {
		field, err := r.fieldFor(all.Type().Elem(), name)
		if err != nil {
			return err
		}
		for row := range r.rows.Values {
			into := all.Index(row)
			if field != wholeElement {
				into = into.Field(field)
			}
			if err := r.parse(row, column, into); err != nil {
				return err
			}
		}
	}
	pointer.Elem().Set(all)
	return nil
}

const wholeElement = -1

func (r *Rows) fieldFor(element reflect.Type, column string) (int, error) {
	if !pgtext.IsRecord(element) {
		if len(r.rows.Columns) > 1 {
			return 0, r.errorf("it has %d columns, so All needs a slice of structs", len(r.rows.Columns))
		}
		return wholeElement, nil
	}
	for field := range element.Fields() {
		tag := field.Tag.Get("db")
		if field.IsExported() && (tag == column || tag == "" && strings.EqualFold(field.Name, strings.ReplaceAll(column, "_", ""))) {
			return field.Index[0], nil
		}
	}
	return 0, r.errorf("%s has no field for the column %s", element, column)
}

func (r *Rows) parse(row, column int, into reflect.Value) error {
	if err := pgtext.Parse(r.rows.Values[row][column], into); err != nil {
		return r.errorf("column %s: %w", r.rows.Columns[column], err)
	}
	return nil
}

func (r *Rows) errorf(format string, args ...any) error {
	return fmt.Errorf("query %s: %w", r.name, fmt.Errorf(format, args...))
}
