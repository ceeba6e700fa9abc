package broker

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/kzhost/kzhost/internal/batch"
)

// confirmTimeout ends the wait for a queue that has lost its quorum, which would
// otherwise hold up the messages for every other queue.
const confirmTimeout = 30 * time.Second

var (
	// ErrUnroutable means that the broker returned the message.
	ErrUnroutable = errors.New("no queue is bound for its routing key")
	// ErrNacked means that a queue did not take the message, though others may have.
	ErrNacked = errors.New("a queue that it is routed to is full or unavailable")
)

// Publish sends the messages, mandatory, and returns the result of each: nil,
// ErrOffline, ErrNacked, ErrUnroutable, or an error that is the message's own
// fault and harms no other. If ctx ends first, the connection is cut.
func (c *Conn) Publish(ctx context.Context, messages []*Publishing) []error {
	defer context.AfterFunc(ctx, c.cut)()
	return batch.Split(messages, c.publishChecked, func(err error) bool {
		_, ok := errors.AsType[closedByError](err)
		return ok
	})
}

// Check returns why Publish would not send a message, or nil.
func (c *Conn) Check(p *Publishing) error {
	return p.check(c.amqp.Config.FrameSize)
}

// closedByError is the result of every publish that was still unconfirmed when the broker closed
// the channel over one of them. The broker does not say which, so Publish splits the batch to find
// it.
type closedByError struct{ error }

func (e closedByError) Unwrap() error { return e.error }

// publishChecked sends those of the messages that are not known to be bad.
func (c *Conn) publishChecked(messages []*Publishing) []error {
	errs := make([]error, len(messages))
	exchanges := map[string]error{}
	for i, m := range messages {
		if errs[i] = m.check(c.amqp.Config.FrameSize); errs[i] != nil {
			continue
		}
		if _, checked := exchanges[m.Exchange]; !checked {
			exchanges[m.Exchange] = c.checkExchange(m.Exchange)
		}
		errs[i] = exchanges[m.Exchange]
	}
	ch, err := c.takeChannel()
	if err != nil {
		return batch.All(len(messages), err)
	}
	b := publishBatch{conn: c, ch: ch, messages: messages, errs: errs}
	b.send()
	// After a nack or a timeout the channel is not reused. A late return on it would be taken for
	// one of the next batch. And on RabbitMQ 3.10, a channel that met a queue with no leader goes
	// on nacking after the election.
	if slices.ContainsFunc(errs, func(err error) bool { return errors.Is(err, ErrNacked) }) {
		go func() { _ = ch.Close() }()
	} else {
		c.putChannel(ch)
	}
	return errs
}

// checkExchange returns an error if an exchange does not exist. Publishing to a missing one would
// close the channel, and fail the rest of the batch with it.
func (c *Conn) checkExchange(name string) error {
	if _, known := c.exchanges.Load(name); known || name == "" {
		return nil
	}
	if err := c.FindExchange(name); err != nil && !IsForbidden(err) { // a user may publish where it may not look
		return err
	}
	c.exchanges.Store(name, true)
	return nil
}

// publishBatch is the state of one batch of publishes on one channel.
type publishBatch struct {
	conn     *Conn
	ch       *channel
	messages []*Publishing
	errs     []error // messages that start with an error are not sent

	returned map[address]bool
	timedOut bool
}

// address identifies a returned message, since a return has no delivery tag. If two messages of a
// batch share an address, both count as returned, which at worst publishes one of them twice.
type address struct{ exchange, key, id string }

func (b *publishBatch) send() {
	if b.ch.returns == nil {
		b.ch.returns = b.ch.NotifyReturn(make(chan amqp.Return, maxUnconfirmed))
	}
	confirms := make([]*amqp.DeferredConfirmation, len(b.messages))
	broken := false
	for i, m := range b.messages {
		if i >= maxUnconfirmed {
			b.await(confirms[i-maxUnconfirmed])
		}
		if b.errs[i] == nil && !broken && !b.timedOut {
			var err error
			confirms[i], err = b.ch.PublishWithDeferredConfirm(m.Exchange, m.Key, true, false, m.forLibrary())
			if err != nil {
				// The library refuses a header of an unknown type before it sends anything, and the channel lives on.
				b.errs[i] = m.checkTypes()
				broken = b.errs[i] == nil
			}
		}
	}
	for _, confirm := range confirms {
		b.await(confirm)
	}

	// The library reports a closed channel as a nack.
	unconfirmed := ErrNacked
	if broken || b.ch.IsClosed() {
		if unconfirmed = closeCause(<-b.ch.closed); isRefused(unconfirmed) {
			b.conn.exchanges.Clear()
			unconfirmed = closedByError{unconfirmed}
		}
	} else if b.timedOut {
		unconfirmed = fmt.Errorf("%w: no confirm in %s", ErrNacked, confirmTimeout)
	}
	for i, m := range b.messages {
		if b.errs[i] != nil {
			continue
		}
		if confirms[i] == nil || !confirms[i].Acked() {
			b.errs[i] = unconfirmed
			continue
		}
		// A return precedes its ack, so it can be collected by now.
		b.collectReturns()
		if b.returned[address{m.Exchange, m.Key, m.MessageId}] {
			b.errs[i] = ErrUnroutable
		}
	}
}

// await waits for a confirm, up to confirmTimeout. While an alarm blocks the connection it waits
// without limit, since the publish will go through when the alarm ends.
func (b *publishBatch) await(confirm *amqp.DeferredConfirmation) {
	defer b.collectReturns()
	if confirm == nil || confirm.Acked() {
		return
	}
	for !b.timedOut {
		wasBlocked := b.conn.blocked.Load()
		select {
		case <-confirm.Done():
			return
		case <-time.After(confirmTimeout):
			b.timedOut = !wasBlocked && !b.conn.blocked.Load()
		}
	}
}

func (b *publishBatch) collectReturns() {
	for len(b.ch.returns) > 0 {
		r := <-b.ch.returns
		if b.returned == nil {
			b.returned = map[address]bool{}
		}
		b.returned[address{r.Exchange, r.RoutingKey, r.MessageId}] = true
	}
}
