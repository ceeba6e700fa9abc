package topology

import (
	"testing"

	"github.com/kzhost/kzhost/internal/broker"
)

func TestAdviceForKeepingAQueueWorks(t *testing.T) {
	for name, c := range map[string]struct {
		queue            string
		arguments        broker.Table
		advice, followed string
	}{
		"default exchange for dead letters": {
			"q", broker.Table{ArgType: "quorum", ArgDeadLetterExchange: "", ArgDeadLetterKey: "q.dlq"},
			"set it under arguments", "arguments: {x-dead-letter-exchange: ''}",
		},
		"DLQ with a TTL": {
			"q.dlq", broker.Table{ArgType: "quorum", "x-message-ttl": int64(60000)},
			"with dead-letter.declare: false", "dead-letter: {declare: false}",
		},
	} {
		t.Run(name, func(t *testing.T) {
			cfg, conn := connect(t, "queues: [{name: q}]")
			must(t, conn.DeclareQueue(c.queue, c.arguments))
			wantError(t, Of(cfg).Declare(conn), c.advice)
			must(t, Of(load(t, urlOf(cfg), "queues: [{name: q, "+c.followed+"}]")).Declare(conn))
		})
	}
}
