// Package peer holds what kzhost is measured against: the kit's algorithms
// and a native ledger, written in Go and tuned, and the broker's ceilings. None
// retries, reconnects or keeps metrics, and any error ends it.
package peer

import (
	"context"
	"fmt"
	"runtime/debug"

	amqp "github.com/rabbitmq/amqp091-go"
)

// The names in every run.
const (
	Producer   = "bench"
	Exchange   = "krizaka.events"
	RoutingKey = "evt.user.registered"
	Queue      = "bench.user-events"
)

// Program names a peer.
type Program string

// The peers.
const (
	KitRelay       Program = "kit-relay"
	KitConsumer    Program = "kit-consumer"
	NativeLedger   Program = "native-ledger"
	PublishCeiling Program = "publish-ceiling"
	ConsumeCeiling Program = "consume-ceiling"
)

// Job is all that a peer's process is told.
type Job struct {
	Program                            Program
	BrokerURL, DatabaseURL, WebhookURL string
	// Count is the number of messages, which only the ceilings need.
	Count int
	// Workers is the concurrency of KitConsumer or NativeLedger, and the size of its pools.
	Workers int
}

// Run does the job, and then idles until ctx ends, so that it can be measured.
func (j Job) Run(ctx context.Context) error {
	debug.SetGCPercent(400)
	conn, err := amqp.Dial(j.BrokerURL)
	if err != nil {
		return err
	}
	defer conn.Close()
	ch, err := conn.Channel()
	if err != nil {
		return err
	}

	switch j.Program {
	case KitRelay:
		err = j.kitRelay(ctx, ch)
	case KitConsumer:
		err = j.kitConsumer(ctx, ch)
	case NativeLedger:
		err = j.consume(ctx, ch, credit)
	case PublishCeiling:
		err = Publish(ctx, ch, j.Count, Body)
	case ConsumeCeiling:
		err = Drain(ctx, ch, j.Count, func(amqp.Delivery) {})
	default:
		err = fmt.Errorf("unknown peer %q", j.Program)
	}
	if err != nil && ctx.Err() == nil {
		return err
	}
	<-ctx.Done()
	return nil
}
