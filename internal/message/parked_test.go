package message

import (
	"math"
	"testing"
	"time"
)

func TestAParkedMessageKeepsItsRecordAndIsNeverEarly(t *testing.T) {
	p := Parked{
		Queue: "orders", Exchange: "events", RoutingKey: "evt.order.placed", DueAt: time.UnixMilli(2000).Add(time.Microsecond),
		Tries: 7, Attempts: 3, Guilt: 2.5, Excused: true, FailedAt: time.UnixMilli(1000),
	}
	got := DecodeParked(p.Encode())
	if p.DueAt = time.UnixMilli(2001); got != p {
		t.Errorf("got %+v, want %+v", got, p)
	}
}

func TestAForgedRecordCannotKeepAMessageFromDying(t *testing.T) {
	got := DecodeParked(map[string]any{"tries": "many", "attempts": int64(math.MaxInt64), "guilt": int32(-5), "excused": "yes", "queue": 7})
	if got.Tries != 0 || got.Attempts+1 < got.Attempts || got.Guilt != 0 || got.Excused || got.Queue != "" {
		t.Errorf("got %+v", got)
	}
}
