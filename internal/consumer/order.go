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

// ordering is all that differs between a queue with order-by and one without.
type ordering interface {
	// serve consumes the queue for as long as one subscription lasts.
	serve(ctx context.Context, c *Consumer, closing *sync.WaitGroup) error
	// standingBy reports whether another host has the queue to itself.
	standingBy() bool
	// mayReorder reports whether a message may lose its place, as it does when it is parked.
	mayReorder() bool

	keyOf(*message.Message) string
	// join is called for each delivery in the order of the queue.
	join(d *delivery, key string)
	awaitTurn(*delivery)
	endTurn(*delivery)
	// remember keeps the record of a delivery that goes back to the broker unacked.
	remember(*delivery)
}

// anyOrder is the ordering of a queue whose messages need not wait for each other.
type anyOrder struct{}

func (anyOrder) serve(ctx context.Context, c *Consumer, closing *sync.WaitGroup) error {
	return c.consume(ctx, c.Dialer.Subscribe, closing)
}

func (anyOrder) standingBy() bool              { return false }
func (anyOrder) mayReorder() bool              { return true }
func (anyOrder) keyOf(*message.Message) string { return "" }
func (anyOrder) join(*delivery, string)        {}
func (anyOrder) awaitTurn(*delivery)           {}
func (anyOrder) endTurn(*delivery)             {}
func (anyOrder) remember(*delivery)            {}

// keyOrder makes the deliveries of each key take turns. Those without a key share one,
// so that a field that was named wrongly costs speed and not order.
type keyOrder struct {
	by      message.Field
	standby atomic.Bool

	mu   sync.Mutex
	last map[string]*turn // of each key that has a delivery here
	// An ordered message cannot be parked, so its record outlives a subscription here, by
	// message id. What one subscription has remembered, the next recalls.
	remembered, recalled map[string]history
}

type history struct {
	throttle.Record
	dueAt time.Time
}

// turn is a delivery's place among those of its key.
type turn struct {
	key      string
	previous <-chan struct{} // closed when the turn before is over; nil for the first
	over     chan struct{}   // made by the turn after
}

func newKeyOrder(by message.Field) *keyOrder {
	return &keyOrder{by: by, last: map[string]*turn{}, remembered: map[string]history{}}
}

func (o *keyOrder) standingBy() bool                { return o.standby.Load() }
func (o *keyOrder) mayReorder() bool                { return false }
func (o *keyOrder) keyOf(m *message.Message) string { return o.by.Of(m) }

func (o *keyOrder) join(d *delivery, key string) {
	d.turn = &turn{key: key}
	o.mu.Lock()
	defer o.mu.Unlock()
	if before := o.last[key]; before != nil {
		before.over = make(chan struct{})
		d.turn.previous = before.over
	}
	o.last[key] = d.turn
	if past, known := o.recalled[d.message.ID]; known {
		d.ticket.Record, d.dueAt = past.Record, past.dueAt
		delete(o.recalled, d.message.ID) // a replay starts afresh
	}
}

// awaitTurn needs no context, since every turn before this one ends when the subscription does.
func (o *keyOrder) awaitTurn(d *delivery) {
	if d.turn.previous != nil {
		<-d.turn.previous
	}
}

// endTurn lets the key's next delivery go on. That cannot overtake one that was abandoned:
// a delivery is abandoned only when its subscription has ended, and then so is the next.
func (o *keyOrder) endTurn(d *delivery) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if d.turn.over != nil {
		close(d.turn.over)
	} else {
		delete(o.last, d.turn.key)
	}
}

func (o *keyOrder) remember(d *delivery) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if d.ticket.Tries > 0 && d.message.ID != "" {
		o.remembered[d.message.ID] = history{d.ticket.Record, d.dueAt}
	}
}

// recall hands what the last subscription remembered to the next.
func (o *keyOrder) recall() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.recalled, o.remembered = o.remembered, map[string]history{}
}

var errLeaseLost = errors.New("the lease on this ordered queue could not be renewed")

// serve stands by for as long as another host has the queue.
func (o *keyOrder) serve(ctx context.Context, c *Consumer, _ *sync.WaitGroup) error {
	defer o.standby.Store(false)
	for {
		err := o.serveLeased(ctx, c)
		if !errors.Is(err, dedup.ErrBusy) && !errors.Is(err, broker.ErrNotAlone) {
			return err
		}
		c.Health.Report(nil)
		if !o.standby.Swap(true) {
			c.Log.Info("standing by: the queue is ordered, and another consumer has it")
		}
		// Two that subscribed at once have both left, and must not come back in step.
		if !timing.Sleep(ctx, askAgain/4+rand.N(askAgain/2)) {
			return ctx.Err()
		}
	}
}

// serveLeased serves one subscription under a lease, which is a claim on an id
// that no message has. The lease ends only after the broker has all that was unacked.
func (o *keyOrder) serveLeased(ctx context.Context, c *Consumer) error {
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

	subscribeAlone := func(ctx context.Context, queue string, prefetch int) (*broker.Subscription, error) {
		sub, err := c.Dialer.SubscribeAlone(ctx, queue, prefetch)
		if err == nil {
			o.recall()
			if o.standby.Swap(false) {
				c.Log.Info("taking over the ordered queue")
			}
		}
		return sub, err
	}
	err = c.consume(ctx, subscribeAlone, &closing)
	if lease.Context().Err() != nil {
		return errLeaseLost
	}
	return err
}
