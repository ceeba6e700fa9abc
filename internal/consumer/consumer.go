// Package consumer handles the messages of one queue. A delivery is acked only
// after its completion is durable, or after the broker has confirmed its copy in
// a wait queue or the DLQ. way.go shows the way of a message from top to bottom.
package consumer

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/trace"
	"golang.org/x/sync/semaphore"
	"golang.org/x/time/rate"

	"github.com/kzhost/kzhost/internal/batch"
	"github.com/kzhost/kzhost/internal/broker"
	"github.com/kzhost/kzhost/internal/config"
	"github.com/kzhost/kzhost/internal/dedup"
	"github.com/kzhost/kzhost/internal/health"
	"github.com/kzhost/kzhost/internal/message"
	"github.com/kzhost/kzhost/internal/timing"
	"github.com/kzhost/kzhost/internal/topology"
)

// Options holds what a consumer works with.
type Options struct {
	Queue  config.Queue
	Routes []Route
	// Contract fails for a message that is against its contract.
	Contract func(*message.Message) error

	Store     *dedup.Guard // nil for no dedup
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
	routes        []*route
	order         ordering
	operatorPause operatorPause
	window        window // only Run uses it
	instruments   *instruments
	uncommitted   *semaphore.Weighted // bytes of effects whose calls have ended
	waitingRoom   waitingRoom

	warnOfNoID, warnOfWait, warnOfPanic rate.Sometimes

	work context.Context // of calls and completions, which outlive a subscription and go on during a drain

	copies *batch.Group[copyRequest]
	// Only the flush of copies uses these.
	waitQueues   map[string]bool // known to exist
	complainedAt time.Time
}

// New returns a consumer, ready to Run once. Calls that have begun go on until
// work ends, so that should outlast Run's context by the time for a drain.
func New(work context.Context, opts Options) (c *Consumer, err error) {
	c = &Consumer{
		Options:     opts,
		routes:      newRoutes(opts),
		work:        work,
		order:       anyOrder{},
		window:      window{size: opts.Queue.Prefetch, full: opts.Queue.Prefetch},
		uncommitted: semaphore.NewWeighted(broker.MaxHeldBytes),
		waitingRoom: waitingRoom{places: opts.Queue.Prefetch / 2},
		warnOfNoID:  rate.Sometimes{Interval: time.Hour},
		warnOfWait:  rate.Sometimes{Interval: time.Minute},
		warnOfPanic: rate.Sometimes{Interval: time.Minute},
		waitQueues:  map[string]bool{},
	}
	if opts.Queue.OrderBy != nil {
		c.order = newKeyOrder(*opts.Queue.OrderBy)
	}
	c.copies = batch.NewGroup(c.sendCopies)
	c.instruments, err = newInstruments(opts)
	return c, err
}

// Run consumes, except while an operator has paused the queue, until ctx ends. Then it drains: running
// calls finish and are acked, and the broker takes back the rest.
func (c *Consumer) Run(ctx context.Context) error {
	observing, err := c.observe()
	if err != nil {
		return err
	}
	for ctx.Err() == nil {
		if paused, unchanged := c.operatorPause.watch(ctx); paused {
			c.Health.Report(nil)
			<-unchanged.Done()
		} else {
			c.keepConsuming(unchanged)
		}
	}
	return observing.Unregister()
}

// keepConsuming consumes, and reconnects, until ctx ends.
func (c *Consumer) keepConsuming(ctx context.Context) {
	var closing sync.WaitGroup
	defer closing.Wait()
	for failures := 1; ; failures++ {
		began := time.Now()
		err := c.order.serve(ctx, c, &closing)
		if ctx.Err() != nil {
			return
		}
		if errors.Is(err, errWidened) {
			continue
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

type subscriber func(ctx context.Context, queue string, prefetch int) (*broker.Subscription, error)

// consume serves one subscription. Calls that are running when it ends go on, so
// that a redelivered copy finds them done.
func (c *Consumer) consume(ctx context.Context, subscribe subscriber, closing *sync.WaitGroup) error {
	sub, err := subscribe(c.work, c.Queue.Name, c.window.size)
	if err != nil {
		return fmt.Errorf("consume: %w", err)
	}
	c.Health.Report(nil)

	subscribed, unsubscribe := context.WithCancel(ctx)
	workers := newWorkerPool(func(d *delivery) { c.process(subscribed, d) })
	closing.Go(func() {
		for timing.Beat(subscribed, askAgain) {
			workers.stopIdle()
			if c.storeAway() {
				sub.Cancel() // another host may be able to reach it
				return
			}
		}
	})
	// A body counts toward the subscription's limit of bytes only once Next has
	// returned it, so Next must never wait for a contract's check.
	arrivals := make(chan *broker.Delivery, c.Queue.Prefetch)
	defer close(arrivals)
	closing.Go(func() {
		for raw := range arrivals {
			if subscribed.Err() == nil {
				workers.submit(c.receive(raw))
			}
		}
		workers.close()
		unsubscribe()
		sub.Close()
	})
	for widened := false; ; {
		raw, err := sub.Next(ctx)
		switch cancelled := errors.Is(err, broker.ErrCancelled); {
		case cancelled && widened:
			return errWidened
		case cancelled:
			return err
		case err != nil:
			// A smaller prefetch could reorder, and an ordered queue has no delivery limit to reach.
			if ctx.Err() == nil && c.order.mayReorder() && c.window.narrow(sub.Held()) {
				c.Log.Info("bodies are large; taking fewer at a time", "prefetch", c.window.size)
			}
			unsubscribe() // what is not running could not be acked
			return err
		case !widened && c.window.narrowed():
			_, held := sub.Held()
			if widened = c.window.widen(len(raw.Body()), held); widened {
				c.Log.Info("bodies are smaller; taking more at a time", "prefetch", c.window.size)
				closing.Go(sub.Cancel)
			}
		}
		arrivals <- raw
	}
}

var (
	errStoreAway = errors.New("not consuming until the dedup store is back")
	errWidened   = errors.New("the subscription was ended for one with a larger prefetch")
)

func (c *Consumer) storeAway() bool {
	return c.Store != nil && c.Store.Away()
}
