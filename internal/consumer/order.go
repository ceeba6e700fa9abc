package consumer

import (
	"context"
	"errors"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/kzhost/kzhost/internal/broker"
	"github.com/kzhost/kzhost/internal/dedup"
	"github.com/kzhost/kzhost/internal/message"
	"github.com/kzhost/kzhost/internal/throttle"
	"github.com/kzhost/kzhost/internal/timing"
)

// order makes the deliveries of each key take turns. Those without a key share one,
// so that a field that was named wrongly costs speed and not order.
type order struct {
	by      message.Field
	standby atomic.Bool

	mu   sync.Mutex
	last map[string]*turn // of each key that has a delivery here
	// An ordered message cannot park, so its history outlives a subscription here.
	remembered, recalled map[string]history
}

type history struct {
	throttle.Record
	dueAt time.Time
}

// turn is a delivery's place in the line of its key.
type turn struct {
	key      string
	previous <-chan struct{} // nil for the first in line
	over     chan struct{}   // made by the next in line
}

func newOrder(by message.Field) *order {
	return &order{by: by, last: map[string]*turn{}, remembered: map[string]history{}}
}

func (o *order) join(d *delivery, key string) {
	d.turn = &turn{key: key}
	o.mu.Lock()
	defer o.mu.Unlock()
	if before := o.last[d.turn.key]; before != nil {
		before.over = make(chan struct{})
		d.turn.previous = before.over
	}
	o.last[d.turn.key] = d.turn
	if past, known := o.recalled[d.message.ID]; known {
		d.ticket.Record, d.dueAt = past.Record, past.dueAt
		delete(o.recalled, d.message.ID) // a replay starts afresh
	}
}

// awaitTurn needs no context: every walk before this one ends with its own.
func (d *delivery) awaitTurn() {
	if d.turn.previous != nil {
		<-d.turn.previous
	}
}

// leave lets the key's next delivery go on. If this one was abandoned, so is the
// next, since they share the subscription whose end did that.
func (o *order) leave(d *delivery) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if d.turn.over != nil {
		close(d.turn.over)
	} else {
		delete(o.last, d.turn.key)
	}
}

func (o *order) remember(d *delivery) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if d.ticket.Tries > 0 && d.message.ID != "" {
		o.remembered[d.message.ID] = history{d.ticket.Record, d.dueAt}
	}
}

// recall hands what the last subscription remembered to the next.
func (o *order) recall() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.recalled, o.remembered = o.remembered, map[string]history{}
}

var errLeaseLost = errors.New("the lease on this ordered queue could not be renewed")

// consumeAlone is consume for an ordered queue. It stands by while another host serves it.
func (c *Consumer) consumeAlone(ctx context.Context) error {
	defer c.order.standby.Store(false)
	for {
		err := c.consumeLeased(ctx)
		if !errors.Is(err, dedup.ErrBusy) && !errors.Is(err, broker.ErrNotAlone) {
			return err
		}
		c.Health.Report(nil)
		if !c.order.standby.Swap(true) {
			c.Log.Info("standing by: the queue is ordered, and another consumer has it")
		}
		// Two that subscribed at once have both left, and must not come back in step.
		if !timing.Sleep(ctx, askAgain/4+rand.N(askAgain/2)) {
			return ctx.Err()
		}
	}
}

// consumeLeased serves one subscription under a lease, which is a claim on an id
// that no message has. The lease ends only after the broker has all that was unacked.
func (c *Consumer) consumeLeased(ctx context.Context) error {
	lease, err := c.claim("\x00order\x00" + c.Queue.Name)
	if err != nil {
		return err
	}
	defer lease.Release(c.work)
	var closing sync.WaitGroup
	defer closing.Wait()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	defer context.AfterFunc(lease.Context(), stop)()

	err = c.consume(ctx, c.subscribeAlone, &closing)
	if lease.Context().Err() != nil {
		return errLeaseLost
	}
	return err
}

func (c *Consumer) subscribeAlone(ctx context.Context, queue string, prefetch int) (*broker.Subscription, error) {
	sub, err := c.Dialer.SubscribeAlone(ctx, queue, prefetch)
	if err == nil {
		c.order.recall()
		if c.order.standby.Swap(false) {
			c.Log.Info("taking over the ordered queue")
		}
	}
	return sub, err
}
