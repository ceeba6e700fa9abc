// Package pgtext converts between Go values and PostgreSQL's text forms. It never
// rounds: a value that does not fit is an error. A bytea is its raw bytes, and nil is NULL.
package pgtext

import (
	"database/sql/driver"
	"encoding"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"reflect"
	"strconv"
	"time"
)

// maxDepth ends a chain of pointers or Value methods that leads back to itself.
const maxDepth = 32

// FormatAll formats a statement's arguments.
func FormatAll(args []any) ([][]byte, error) {
	values := make([][]byte, len(args))
	for i, arg := range args {
		var err error
		if values[i], err = Format(arg); err != nil {
			return nil, fmt.Errorf("$%d: %w", i+1, err)
		}
	}
	return values, nil
}

// Format returns v as PostgreSQL reads it.
func Format(v any) ([]byte, error) {
	v, err := reduce(v)
	if err != nil {
		return nil, err
	}
	return formatReduced(v)
}

func formatReduced(v any) ([]byte, error) {
	switch v := v.(type) {
	case nil:
		return nil, nil
	case string:
		return append([]byte{}, v...), nil
	case []byte:
		return v, nil
	case int64:
		return strconv.AppendInt(nil, v, 10), nil
	case time.Time:
		return formatTime(v)
	case time.Duration:
		return formatDuration(v), nil
	case Array:
		return v.format()
	default:
		return formatKind(reflect.ValueOf(v))
	}
}

// reduce follows pointers and methods until v has neither. Only a bytea ends as a []byte.
func reduce(v any) (any, error) {
	for range maxDepth {
		switch v.(type) {
		case nil, string, []byte, int64, time.Time, time.Duration, Array:
			return v, nil
		}
		value := reflect.ValueOf(v)
		if value.Kind() == reflect.Pointer {
			if value.IsNil() {
				return nil, nil
			}
			v = value.Elem().Interface()
			continue
		}
		// A pointer to a copy has the methods of both receivers.
		pointer := reflect.New(value.Type())
		pointer.Elem().Set(value)
		var err error
		switch methods := pointer.Interface().(type) {
		case driver.Valuer:
			v, err = methods.Value()
		case interface{ Value() (any, error) }:
			v, err = methods.Value()
		case encoding.TextMarshaler:
			text, err := methods.MarshalText()
			return string(text), err
		default:
			return reduceKind(pointer.Elem())
		}
		if err != nil {
			return nil, err
		}
	}
	return nil, fmt.Errorf("a %T leads back to itself", v)
}

// reduceKind takes an addressable value that has no method to say what it is.
func reduceKind(v reflect.Value) (any, error) {
	switch t := v.Type(); {
	case (t.Kind() == reflect.Slice || t.Kind() == reflect.Map) && v.IsNil():
		return nil, nil
	case t == reflect.TypeFor[json.RawMessage]():
		return string(v.Bytes()), nil
	case isUUID(t):
		b := v.Bytes()
		return fmt.Sprintf("%x-%x-%x-%x-%x", b[:4], b[4:6], b[6:8], b[8:10], b[10:]), nil
	case isBytes(t):
		return v.Bytes(), nil
	case isTime(t):
		return v.Convert(reflect.TypeFor[time.Time]()).Interface(), nil
	case isJSON(t):
		text, err := json.Marshal(v.Addr().Interface())
		return string(text), err
	default:
		return v.Interface(), nil
	}
}

func formatKind(v reflect.Value) ([]byte, error) {
	switch {
	case v.Kind() == reflect.String:
		return append([]byte{}, v.String()...), nil
	case v.Kind() == reflect.Bool:
		return strconv.AppendBool(nil, v.Bool()), nil
	case v.CanInt():
		return strconv.AppendInt(nil, v.Int(), 10), nil
	case v.CanUint():
		return strconv.AppendUint(nil, v.Uint(), 10), nil
	case v.CanFloat():
		return formatFloat(v.Float(), v.Type().Bits()), nil
	default:
		return nil, errors.New("a " + v.Type().String() + " has no form in SQL")
	}
}

// formatFloat uses no exponent, so that a whole number also suits an integer column.
func formatFloat(f float64, bits int) []byte {
	switch {
	case math.IsInf(f, 1):
		return []byte("Infinity")
	case math.IsInf(f, -1):
		return []byte("-Infinity")
	default:
		return strconv.AppendFloat(nil, f, 'f', -1, bits)
	}
}

func isBytes(t reflect.Type) bool {
	return (t.Kind() == reflect.Slice || t.Kind() == reflect.Array) && t.Elem() == reflect.TypeFor[byte]()
}

func isUUID(t reflect.Type) bool { return t.Kind() == reflect.Array && isBytes(t) && t.Len() == 16 }

func isTime(t reflect.Type) bool {
	return t.Kind() == reflect.Struct && t.ConvertibleTo(reflect.TypeFor[time.Time]())
}

func isJSON(t reflect.Type) bool {
	k := t.Kind()
	return k == reflect.Struct || k == reflect.Map || k == reflect.Slice || k == reflect.Array
}
