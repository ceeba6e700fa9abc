package broker

import (
	"encoding/json"
	"math"
	"math/big"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

// Text renders a header's value as message.Header describes; an absent one is "".
func Text(value any) string {
	switch v := value.(type) {
	case nil:
		return ""
	case string:
		return v
	case []byte:
		return string(v)
	}
	value = forJSON(value)
	if text, ok := value.(string); ok {
		return text
	}
	text, _ := json.Marshal(value) // forJSON leaves nothing that could fail
	return string(text)
}

// forJSON replaces, at any depth, what encoding/json would refuse or would write as a Go struct.
func forJSON(value any) any {
	switch v := value.(type) {
	case time.Time:
		return v.UTC().Format(time.RFC3339)
	case amqp.Decimal:
		divisor := new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(v.Scale)), nil)
		return json.Number(new(big.Rat).SetFrac(big.NewInt(int64(v.Value)), divisor).FloatString(int(v.Scale)))
	case float32:
		return finiteOrNamed(float64(v), value)
	case float64:
		return finiteOrNamed(v, value)
	case []any:
		items := make([]any, len(v))
		for i, item := range v {
			items[i] = forJSON(item)
		}
		return items
	case Table:
		fields := make(Table, len(v))
		for name, field := range v {
			fields[name] = forJSON(field)
		}
		return fields
	}
	return value
}

// finiteOrNamed returns value, or the name that JavaScript and Java give a float that JSON has no number for.
func finiteOrNamed(f float64, value any) any {
	switch {
	case math.IsNaN(f):
		return "NaN"
	case math.IsInf(f, 1):
		return "Infinity"
	case math.IsInf(f, -1):
		return "-Infinity"
	}
	return value
}
