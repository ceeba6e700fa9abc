package consumer

import (
	"slices"
	"time"

	"github.com/kzhost/kzhost/internal/broker"
	"github.com/kzhost/kzhost/internal/deadletter"
	"github.com/kzhost/kzhost/internal/message"
)

// headerParked is a table that carries a message's history through a wait queue.
// It names its queue, so it means nothing if the message is forwarded to another.
const headerParked = "kz-parked"

// delivery is a message in this process, with what is known of its past.
type delivery struct {
	*broker.Delivery
	message  message.Message
	exchange string // that it was first published to
	history  history
	arrived  time.Time
}

func (c *Consumer) receive(raw *broker.Delivery) *delivery {
	d := &delivery{Delivery: raw, message: raw.Message(), exchange: raw.Exchange(), arrived: time.Now()}
	d.message.Queue = c.Queue.Name
	if exchange, key, ok := deadletter.Origin(&raw.Received); ok {
		d.exchange, d.message.RoutingKey = exchange, key
	}
	if note, ok := raw.Headers()[headerParked].(broker.Table); ok {
		d.message.Headers = slices.DeleteFunc(d.message.Headers, func(h message.Header) bool { return h.Name == headerParked })
		if note["queue"] == c.Queue.Name && raw.Exchange() == "" {
			d.readNote(note)
		}
	}
	c.instruments.received(d)
	return d
}

// note returns the value of headerParked. Parked messages outlive an upgrade, so
// its fields can be added to but not changed.
func (d *delivery) note(due time.Time) broker.Table {
	return broker.Table{
		"queue":       d.message.Queue,
		"exchange":    d.exchange,
		"routing-key": d.message.RoutingKey,
		"tries":       int64(d.history.tries),
		"attempts":    int64(d.history.attempts),
		"tried-at":    d.history.triedAt.UnixMilli(),
		"excused":     d.history.excused,
		"due-at":      due.UnixMilli() + 1, // rounded up: never early
	}
}

func (d *delivery) readNote(note broker.Table) {
	d.exchange, d.message.RoutingKey = broker.Text(note["exchange"]), broker.Text(note["routing-key"])
	d.history = history{
		tries:    broker.Int(note["tries"]),
		attempts: broker.Int(note["attempts"]),
		triedAt:  time.UnixMilli(int64(broker.Int(note["tried-at"]))),
		excused:  note["excused"] == true,
		dueAt:    time.UnixMilli(int64(broker.Int(note["due-at"]))),
	}
}

// weight returns how many places of the prefetch the delivery takes: one, or its
// share of the bytes that a subscription may hold.
func (d *delivery) weight(prefetch int) int64 {
	return 1 + int64(len(d.Body()))*int64(prefetch)/broker.MaxHeldBytes
}
