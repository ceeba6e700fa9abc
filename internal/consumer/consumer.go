// Package consumer handles the messages of one queue. A delivery is acked only
// after its completion is durable, or after the broker has confirmed its copy in
// a wait queue or the DLQ. way.go shows the way of a message from top to bottom.
package consumer

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"runtime"
	"sync"
	"time"

	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/trace"
	"golang.org/x/sync/semaphore"

	"github.com/kzhost/kzhost/internal/batch"
	"github.com/kzhost/kzhost/internal/broker"
	"github.com/kzhost/kzhost/internal/config"
	"github.com/kzhost/kzhost/internal/dedup"
	"github.com/kzhost/kzhost/internal/effect"
	"github.com/kzhost/kzhost/internal/health"
	"github.com/kzhost/kzhost/internal/message"
	"github.com/kzhost/kzhost/internal/throttle"
	"github.com/kzhost/kzhost/internal/timing"
	"github.com/kzhost/kzhost/internal/topology"
)

// Options holds what a consumer works with.
type Options struct {
	Queue              config.Queue
	DeadLetterExchange string
	DrainTimeout       time.Duration

	Handler   message.Handler
	Effects   *effect.Catalog
	Store     *dedup.Store // nil for no dedup
	Dialer    *broker.Dialer
	Publisher *broker.Publisher
	Topology  *topology.Keeper

	Health *health.Part
	Log    *slog.Logger
	Tracer trace.Tracer
	Meter  metric.Meter
}

// Consumer consumes one queue.
type Consumer struct {
	Options
	throttle    *throttle.Throttle
	instruments *instruments
	uncommitted *semaphore.Weighted // bytes of effects whose calls have ended
	waitingRoom *semaphore.Weighted // half of the prefetch, for messages that wait unacked

	// work is for what has begun. Run sets it, and it outlasts Run's context by the drain.
	work context.Context

	copies *batch.Group[copyRequest]
	// Only the flush of copies uses these.
	waitQueues   map[string]bool // known to exist
	complainedAt time.Time
}

// New returns a consumer, ready to Run once.
func New(opts Options) (*Consumer, error) {
	c := &Consumer{
		Options:     opts,
		throttle:    throttle.New(opts.Queue, opts.Log),
		uncommitted: semaphore.NewWeighted(broker.MaxHeldBytes),
		waitingRoom: semaphore.NewWeighted(int64(opts.Queue.Prefetch / 2)),
		waitQueues:  map[string]bool{},
	}
	c.copies = batch.NewGroup(c.sendCopies)
	var err error
	c.instruments, err = newInstruments(opts, c.throttle.Paused)
	return c, err
}

// Run consumes, and reconnects, until ctx ends. Then it drains: running calls
// finish and are acked, and the broker takes back the rest.
func (c *Consumer) Run(ctx context.Context) error {
	var cancel context.CancelFunc
	c.work, cancel = timing.Linger(ctx, c.DrainTimeout)
	defer cancel()
	var closing sync.WaitGroup
	defer closing.Wait()

	for failures := 1; ; failures++ {
		began := time.Now()
		err := c.consume(ctx, &closing)
		if ctx.Err() != nil {
			return nil
		}
		if c.storeAway() {
			err = errStoreAway
		}
		c.Health.Report(err)
		for c.storeAway() && timing.Sleep(ctx, askAgain/10) {
			failures = 1
		}
		if time.Since(began) > time.Minute {
			failures = 1
		}
		if timing.Sleep(ctx, timing.Reconnect(failures)) {
			_ = c.Topology.Repair(ctx) // if the broker is still away, consume says so
		}
	}
}

// consume serves one subscription. Calls that are running when it ends go on, so
// that a redelivered copy finds them done.
func (c *Consumer) consume(ctx context.Context, closing *sync.WaitGroup) error {
	sub, err := c.Dialer.Subscribe(c.work, c.Queue.Name, c.Queue.Prefetch)
	if err != nil {
		return fmt.Errorf("consume: %w", err)
	}
	c.Health.Report(nil)

	subscribed, unsubscribe := context.WithCancel(ctx)
	closing.Go(func() {
		for c.Store != nil && timing.Sleep(subscribed, askAgain) {
			if c.storeAway() {
				sub.Cancel() // another host may be able to reach it
				return
			}
		}
	})
	var deliveries sync.WaitGroup
	for {
		d, err := sub.Next(ctx)
		if err != nil {
			if !errors.Is(err, broker.ErrCancelled) {
				unsubscribe() // what is not running could not be acked
			}
			closing.Go(func() {
				deliveries.Wait()
				unsubscribe()
				sub.Close()
			})
			return err
		}
		deliveries.Go(func() {
			growStack()
			c.walk(subscribed, c.receive(d))
		})
	}
}

var errStoreAway = errors.New("not consuming until the dedup store is back")

func (c *Consumer) storeAway() bool {
	return c.Store != nil && c.Store.Away()
}

// growStack makes room for a whole walk while the stack is still empty. Left to
// itself it would be copied twice, deep in a call, which costs far more.
//
//go:noinline
func growStack() {
	var room [5 << 10]byte
	runtime.KeepAlive(&room)
}
