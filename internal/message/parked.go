package message

import (
	"math"
	"time"
)

// HeaderParked is a table that carries a Parked through a wait queue.
const HeaderParked = "kz-parked"

// Parked is what a message must know of itself when it comes back from a wait queue.
// Parked messages outlive an upgrade, so its encoding can gain fields but not change them.
type Parked struct {
	// Queue is where it was parked from. The rest means nothing if it is forwarded to another.
	Queue                string
	Exchange, RoutingKey string // that it was first published with
	DueAt                time.Time

	// These are its record of failures, as the throttle keeps it.
	Tries, Attempts int
	Guilt           float64
	Excused         bool
	FailedAt        time.Time
}

// Encode returns the value of HeaderParked.
func (p Parked) Encode() map[string]any {
	return map[string]any{
		"queue":       p.Queue,
		"exchange":    p.Exchange,
		"routing-key": p.RoutingKey,
		"due-at":      p.DueAt.UnixMilli() + 1, // rounded up: never early
		"tries":       int64(p.Tries),
		"attempts":    int64(p.Attempts),
		"guilt":       int64(p.Guilt * 1000),
		"excused":     p.Excused,
		"tried-at":    p.FailedAt.UnixMilli(),
	}
}

// DecodeParked reads the value of HeaderParked. Any publisher can have written it, so
// a field of the wrong type is zero, and a count is kept to what can be counted on from.
func DecodeParked(table map[string]any) Parked {
	text := func(name string) string {
		s, _ := table[name].(string)
		return s
	}
	number := func(name string) int64 {
		if n, ok := table[name].(int32); ok { // as another client may republish it
			return int64(n)
		}
		n, _ := table[name].(int64)
		return n
	}
	count := func(name string) int { return int(min(max(number(name), 0), math.MaxInt32/2)) }
	return Parked{
		Queue: text("queue"), Exchange: text("exchange"), RoutingKey: text("routing-key"), DueAt: time.UnixMilli(number("due-at")),
		Tries: count("tries"), Attempts: count("attempts"), Guilt: float64(count("guilt")) / 1000,
		Excused: table["excused"] == true, FailedAt: time.UnixMilli(number("tried-at")),
	}
}
