package topology

import (
	"time"

	"github.com/kzhost/kzhost/internal/broker"
	"github.com/kzhost/kzhost/internal/config"
)

// WaitQueue returns the queue in which a message of q spends delay, or as much of
// it as one rung of the ladder covers. The ladder is fixed because messages
// expire only at the head of a queue, so a queue can hold only one delay.
func WaitQueue(q config.Queue, delay time.Duration) Queue {
	ladder := [...]struct {
		name string
		ttl  time.Duration
	}{
		{"1s", time.Second}, {"2s", 2 * time.Second}, {"5s", 5 * time.Second},
		{"10s", 10 * time.Second}, {"30s", 30 * time.Second}, {"1m", time.Minute},
		{"5m", 5 * time.Minute}, {"15m", 15 * time.Minute}, {"1h", time.Hour},
	}
	rung := ladder[0]
	for _, r := range ladder {
		if r.ttl <= delay {
			rung = r
		}
	}
	return Queue{
		Name:   q.Name + ".wait." + rung.name,
		Origin: q.Origin,
		Arguments: broker.Table{
			argType:               "quorum",
			"x-message-ttl":       rung.ttl.Milliseconds(),
			argDeadLetterExchange: "",
			argDeadLetterKey:      q.Name,
			// Without both of these, the way back is at most once.
			"x-dead-letter-strategy": "at-least-once",
			"x-overflow":             "reject-publish",
		},
	}
}
