package broker

import (
	"math"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

func TestNoHeaderShowsGosSyntax(t *testing.T) {
	noon := time.Date(2030, 1, 2, 13, 0, 0, 0, time.FixedZone("", 3600))
	for _, c := range []struct {
		value any
		want  string
	}{
		{amqp.Decimal{Scale: 2, Value: 1999}, "19.99"},
		{amqp.Decimal{Scale: 2, Value: 1050}, "10.50"},
		{amqp.Decimal{Scale: 4, Value: -5}, "-0.0005"},
		{amqp.Decimal{Value: 7}, "7"},
		{float32(0.1), "0.1"},
		{int64(math.MinInt64), "-9223372036854775808"},
		{uint8(200), "200"},
		{true, "true"},
		{math.Inf(1), "Infinity"},
		{float32(math.Inf(-1)), "-Infinity"},
		{noon, "2030-01-02T12:00:00Z"},
		{Table{"prices": []any{amqp.Decimal{Scale: 1, Value: 5}, math.NaN(), nil}}, `{"prices":[0.5,"NaN",null]}`},
		{[]any{noon, time.Unix(noon.UnixMilli(), 0), Table{}}, `["2030-01-02T12:00:00Z","61975-05-05T00:00:00Z",{}]`},
	} {
		if got := Text(c.value); got != c.want {
			t.Errorf("%v is %s, not %s", c.value, got, c.want)
		}
	}
}
