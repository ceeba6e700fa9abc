package topology

import (
	"time"

	"github.com/kzhost/kzhost/internal/broker"
	"github.com/kzhost/kzhost/internal/config"
)

// rung is one delay that a wait queue can hold.
type rung struct {
	name string
	ttl  time.Duration
}

// The ladder is fixed because messages expire only at the head of a queue, so a
// queue can hold only one delay.
func ladder() [9]rung {
	return [...]rung{
		{"1s", time.Second}, {"2s", 2 * time.Second}, {"5s", 5 * time.Second},
		{"10s", 10 * time.Second}, {"30s", 30 * time.Second}, {"1m", time.Minute},
		{"5m", 5 * time.Minute}, {"15m", 15 * time.Minute}, {"1h", time.Hour},
	}
}

// WaitQueue returns the queue in which a message of q spends delay, or as much of
// it as one rung of the ladder covers.
func WaitQueue(q config.Queue, delay time.Duration) Queue {
	longest := ladder()[0]
	for _, r := range ladder() {
		if r.ttl <= delay {
			longest = r
		}
	}
	return longest.queue(q)
}

// WaitQueues returns every wait queue that q can have.
func WaitQueues(q config.Queue) (queues []Queue) {
	for _, r := range ladder() {
		queues = append(queues, r.queue(q))
	}
	return queues
}

// parks reports whether messages of q can be parked by a host with this file.
func parks(q config.Queue) bool {
	return len(q.Handlers()) > 0 && q.OrderBy == nil
}

func (r rung) queue(q config.Queue) Queue {
	return Queue{
		Name:   q.Name + ".wait." + r.name,
		Origin: q.Origin,
		Arguments: broker.Table{
			ArgType:               config.Quorum,
			"x-message-ttl":       r.ttl.Milliseconds(),
			ArgDeadLetterExchange: "",
			ArgDeadLetterKey:      q.Name,
			// Without both of these, the way back is at most once.
			ArgDeadLetterStrategy: "at-least-once",
			ArgOverflow:           RejectPublish,
		},
	}
}
