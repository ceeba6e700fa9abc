package outbox

import (
	"bytes"
	"encoding/json"
	"errors"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/kzhost/kzhost/internal/broker"
)

var errHeaders = errors.New("its headers are not a JSON object")

// parseHeaders reads a JSON object, and takes each way of writing "none" for an empty one.
func parseHeaders(text []byte) (broker.Table, error) {
	if len(bytes.TrimSpace(text)) == 0 {
		return broker.Table{}, nil
	}
	if !json.Valid(text) { // gjson would make something of any bytes
		return nil, errHeaders
	}
	switch value := toAMQP(gjson.ParseBytes(text), 0).(type) {
	case broker.Table:
		return value, nil
	case nil:
		return broker.Table{}, nil
	case []any: // PHP and Lua write an empty map as []
		if len(value) == 0 {
			return broker.Table{}, nil
		}
	case string: // an ORM that is handed JSON as text encodes it once more
		if len(value) < len(text) { // a number too large for Go is its own text
			return parseHeaders([]byte(value))
		}
	}
	return nil, errHeaders
}

// maxNesting is deeper than any headers can be sent, so what lies below it is not read.
const maxNesting = 64

// toAMQP keeps a JSON value's type, and an integer's every digit.
func toAMQP(value gjson.Result, depth int) any {
	switch {
	case depth > maxNesting:
		return nil
	case value.IsObject():
		table := broker.Table{}
		for name, item := range value.ForEach {
			table[name.Str] = toAMQP(item, depth+1)
		}
		return table
	case value.IsArray():
		list := []any{}
		for _, item := range value.ForEach {
			list = append(list, toAMQP(item, depth+1))
		}
		return list
	case value.Type != gjson.Number:
		return value.Value()
	}
	if n, err := strconv.ParseInt(value.Raw, 10, 64); err == nil {
		return n
	}
	if f, err := strconv.ParseFloat(value.Raw, 64); err == nil && strings.ContainsAny(value.Raw, ".eE") {
		return f
	}
	return value.Raw
}
