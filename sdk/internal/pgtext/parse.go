package pgtext

import (
	"bytes"
	"encoding"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"reflect"
	"strconv"
	"strings"
	"time"
)

// scanner is sql.Scanner, without the weight of its package.
type scanner interface{ Scan(any) error }

// IsRecord reports whether t is a struct that does not stand for a single value.
func IsRecord(t reflect.Type) bool {
	switch reflect.New(t).Interface().(type) {
	case scanner, encoding.TextUnmarshaler:
		return false
	default:
		return t.Kind() == reflect.Struct && !isTime(t)
	}
}

// Parse stores a value from PostgreSQL in an addressable Go value.
func Parse(value []byte, into reflect.Value) error {
	if err := parse(value, into); err != nil {
		return fmt.Errorf("cannot read it as %s: %w", into.Type(), err)
	}
	return nil
}

func parse(value []byte, into reflect.Value) error {
	t, target := into.Type(), into.Addr().Interface()
	if s, ok := target.(scanner); ok {
		if value == nil {
			return s.Scan(nil)
		}
		return s.Scan(string(value))
	}
	switch unmarshaler, unmarshals := target.(encoding.TextUnmarshaler); {
	case value == nil:
		return setNull(into)
	case t.Kind() == reflect.Pointer:
		into.Set(reflect.New(t.Elem()))
		return parse(value, into.Elem())
	case isTime(t):
		return set(into)(parseTime(string(value)))
	case t == reflect.TypeFor[time.Duration]():
		return set(into)(parseDuration(string(value)))
	case unmarshals:
		return unmarshaler.UnmarshalText(value)
	case isUUID(t):
		b, err := hex.DecodeString(strings.ReplaceAll(string(value), "-", ""))
		if err != nil {
			return err
		}
		return setBytes(into, b)
	case isBytes(t):
		return setBytes(into, value)
	case isJSON(t):
		decoder := json.NewDecoder(bytes.NewReader(value))
		decoder.UseNumber() // a float64 would round
		return decoder.Decode(target)
	default:
		return parseKind(string(value), into)
	}
}

func parseKind(text string, into reflect.Value) error {
	switch t := into.Type(); {
	case t.Kind() == reflect.String, t == reflect.TypeFor[any]():
		return set(into)(text, nil)
	case t.Kind() == reflect.Bool:
		return set(into)(strconv.ParseBool(text))
	case into.CanInt():
		return set(into)(strconv.ParseInt(text, 10, t.Bits()))
	case into.CanUint():
		return set(into)(strconv.ParseUint(text, 10, t.Bits()))
	case into.CanFloat():
		return set(into)(strconv.ParseFloat(text, t.Bits()))
	default:
		return fmt.Errorf("a %s has no form in SQL", t.Kind())
	}
}

// set returns a function that takes a parser's two results.
func set(into reflect.Value) func(any, error) error {
	return func(v any, err error) error {
		if err == nil {
			into.Set(reflect.ValueOf(v).Convert(into.Type()))
		}
		return err
	}
}

func setNull(into reflect.Value) error {
	switch into.Kind() {
	case reflect.Pointer, reflect.Slice, reflect.Map, reflect.Interface:
		into.SetZero()
		return nil
	default:
		return fmt.Errorf("it is NULL; use a *%s, or coalesce in the statement", into.Type())
	}
}

func setBytes(into reflect.Value, b []byte) error {
	if into.Kind() == reflect.Slice {
		into.SetBytes(bytes.Clone(b))
		return nil
	}
	if len(b) != into.Len() {
		return fmt.Errorf("it has %d bytes", len(b))
	}
	copy(into.Bytes(), b)
	return nil
}
