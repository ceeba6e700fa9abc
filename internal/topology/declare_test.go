package topology

import (
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/kzhost/kzhost/internal/broker"
)

func TestExchangeWithAnAlternateIsTakenAsItIsUnlessItsTypeDiffers(t *testing.T) {
	for name, c := range map[string]struct{ exchange, kind string }{
		"topic":  {"events", "topic"},
		"fanout": {"events", "fanout"},
		// The broker cuts its reason short.
		"topic with a long name":  {strings.Repeat("e", 250), "topic"},
		"fanout with a long name": {strings.Repeat("e", 250), "fanout"},
	} {
		t.Run(name, func(t *testing.T) {
			cfg, conn := connect(t, "exchanges: {events: "+c.exchange+"}\nqueues: [{name: q, bind: [a]}]")
			theirs, err := amqp.Dial(urlOf(cfg))
			must(t, err)
			defer theirs.Close()
			ch, err := theirs.Channel()
			must(t, err)
			must(t, ch.ExchangeDeclare(c.exchange, c.kind, true, false, false, false, amqp.Table{"alternate-exchange": "unrouted"}))

			checked, declared := Of(cfg).Check(conn), Of(cfg).Declare(conn)
			plan, err := Compare(t.Context(), cfg)
			must(t, err)
			if ok := c.kind == "topic"; (checked == nil) != ok || (declared == nil) != ok || (len(plan.Differences) == 0) != ok {
				t.Errorf("check: %v\ndeclare: %v\nplan: %+v", checked, declared, plan.Differences)
			}
		})
	}
}

func TestRoutinePassLeavesAnUnconsumedQueueUnboundInMidMigration(t *testing.T) {
	cfg, conn := connect(t, "queues: [{name: q, type: classic, dead-letter: false, bind: [a]}]")
	must(t, conn.DeclareQueue(BacklogOf("q"), nil))
	wantError(t, Of(cfg).declare(conn, true), "is being migrated")
	wantError(t, conn.Publish(t.Context(), []*broker.Publishing{{Exchange: "krizaka.events", Key: "a"}})[0], "no queue is bound")
}
