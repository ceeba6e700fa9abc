package contract

import (
	"encoding/json"
	"strconv"
	"strings"

	"github.com/kzhost/kzhost/internal/contract/internal/inspect"
)

// appendKey appends bytes that only equal values share.
func appendKey(key []byte, value any) []byte {
	switch v := value.(type) {
	case map[string]any:
		key = append(key, '{')
		for _, name := range inspect.SortedKeys(v) {
			key = appendKey(appendKey(key, name), v[name])
		}
		return append(key, '}')
	case []any:
		key = append(key, '[')
		for _, item := range v {
			key = appendKey(key, item)
		}
		return append(key, ']')
	case string:
		key = strconv.AppendInt(append(key, '"'), int64(len(v)), 10)
		return append(append(key, ':'), v...)
	case json.Number:
		return appendNumberKey(append(key, '#'), string(v))
	case bool:
		return strconv.AppendBool(key, v)
	default:
		return append(key, 'n')
	}
}

// appendNumberKey writes 1.50, 15e-1 and 0.15e1 alike, and never expands an exponent.
func appendNumberKey(key []byte, number string) []byte {
	mantissa, exponent := splitExponent(number)
	mantissa, negative := strings.CutPrefix(mantissa, "-")
	whole, fraction, _ := strings.Cut(mantissa, ".")
	digits := strings.TrimLeft(whole+fraction, "0")
	significant := strings.TrimRight(digits, "0")
	if significant == "" {
		return key
	}
	if negative {
		key = append(key, '-')
	}
	key = append(append(key, significant...), 'e')
	return strconv.AppendInt(key, int64(exponent-len(fraction)+len(digits)-len(significant)), 10)
}

func splitExponent(number string) (mantissa string, exponent int) {
	i := strings.IndexAny(number, "eE")
	if i < 0 {
		return number, 0
	}
	exponent, _ = strconv.Atoi(number[i+1:]) // out of range, it is the nearest int
	return number[:i], exponent
}
