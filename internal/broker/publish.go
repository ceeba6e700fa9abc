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

// closedByError is the result of every publish that was unconfirmed when the
// broker refused one of them.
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
	f := flight{conn: c, ch: ch, messages: messages, errs: errs}
	f.fly()
	// Late returns must not reach another batch. And on RabbitMQ 3.10, a channel that
	// met a queue with no leader goes on nacking after the election.
	if slices.ContainsFunc(errs, func(err error) bool { return errors.Is(err, ErrNacked) }) {
		go func() { _ = ch.Close() }()
	} else {
		c.putChannel(ch)
	}
	return errs
}

// flight is one batch on one channel.
type flight struct {
	conn     *Conn
	ch       *channel
	messages []*Publishing
	errs     []error // messages that start with an error are not sent

	returned map[address]bool
	timedOut bool
}

// address is all that tells which message a return is for. Where two messages
// share one, both count as returned, which costs a copy at worst.
type address struct{ exchange, key, id string }

func (f *flight) fly() {
	if f.ch.returns == nil {
		f.ch.returns = f.ch.NotifyReturn(make(chan amqp.Return, maxUnconfirmed))
	}
	confirms := make([]*amqp.DeferredConfirmation, len(f.messages))
	broken := false
	for i, m := range f.messages {
		if i >= maxUnconfirmed {
			f.await(confirms[i-maxUnconfirmed])
		}
		if f.errs[i] == nil && !broken && !f.timedOut {
			var err error
			confirms[i], err = f.ch.PublishWithDeferredConfirm(m.Exchange, m.Key, true, false, m.forLibrary())
			if err != nil {
				// The library refuses a header of an unknown type before it sends anything, and the channel lives on.
				f.errs[i] = m.checkTypes()
				broken = f.errs[i] == nil
			}
		}
	}
	for _, confirm := range confirms {
		f.await(confirm)
	}

	// The library reports a closed channel as a nack.
	unconfirmed := ErrNacked
	if broken || f.ch.IsClosed() {
		if unconfirmed = closeCause(<-f.ch.closed); isRefused(unconfirmed) {
			f.conn.exchanges.Clear()
			unconfirmed = closedByError{unconfirmed}
		}
	} else if f.timedOut {
		unconfirmed = fmt.Errorf("%w: no confirm in %s", ErrNacked, confirmTimeout)
	}
	for i, m := range f.messages {
		if f.errs[i] != nil {
			continue
		}
		if confirms[i] == nil || !confirms[i].Acked() {
			f.errs[i] = unconfirmed
			continue
		}
		// A return precedes its ack, so it can be collected by now.
		f.collectReturns()
		if f.returned[address{m.Exchange, m.Key, m.MessageId}] {
			f.errs[i] = ErrUnroutable
		}
	}
}

// await waits for a confirm: without limit during an alarm, since the publish
// will go through when it ends.
func (f *flight) await(confirm *amqp.DeferredConfirmation) {
	defer f.collectReturns()
	if confirm == nil || confirm.Acked() {
		return
	}
	for !f.timedOut {
		wasBlocked := f.conn.blocked.Load()
		select {
		case <-confirm.Done():
			return
		case <-time.After(confirmTimeout):
			f.timedOut = !wasBlocked && !f.conn.blocked.Load()
		}
	}
}

func (f *flight) collectReturns() {
	for len(f.ch.returns) > 0 {
		r := <-f.ch.returns
		if f.returned == nil {
			f.returned = map[address]bool{}
		}
		f.returned[address{r.Exchange, r.RoutingKey, r.MessageId}] = true
	}
}

// Check returns why Publish would not send a message, or nil.
func (c *Conn) Check(p *Publishing) error {
	return p.check(c.amqp.Config.FrameSize)
}
