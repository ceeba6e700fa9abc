package broker

import (
	"context"
	"errors"
	"fmt"

	amqp "github.com/rabbitmq/amqp091-go"
)

// A rotation moves this much between two waits for confirms.
const (
	rotateCount = 256
	rotateBytes = 8 << 20
)

// ErrBeingRead means that another process is rotating the queue.
var ErrBeingRead = errors.New("someone else is reading it; try again when they have finished")

// Visitor is shown a message that is in hand, and may add to the headers of the
// copy that replaces it. Whatever can block or fail, such as printing, belongs in
// the function that it returns, which is called once the message is safe.
type Visitor func(r *Received, kept Table) (then func())

// Rotate shows each message of a queue to visit, once, and leaves them all in the
// queue in their order. It moves each to the back with a confirmed copy, because
// a requeue counts toward the delivery limit and in the end deletes the message.
// Once ctx ends it stops as soon as no message is in hand.
func (c *Conn) Rotate(ctx context.Context, queue string, visit Visitor) error {
	unlock, err := c.lock(queue)
	if err != nil {
		return err
	}
	defer unlock()
	left, err := c.Depth(queue)
	if err != nil {
		return err
	}
	ch, err := c.amqp.Channel()
	if err != nil {
		return classify(err)
	}
	defer func() { _ = ch.Close() }()
	for left > 0 && ctx.Err() == nil {
		moved, err := c.rotateSome(context.WithoutCancel(ctx), ch, queue, min(left, rotateCount), visit)
		if err != nil || moved == 0 {
			return err
		}
		left -= moved
	}
	return ctx.Err()
}

func (c *Conn) rotateSome(ctx context.Context, ch *amqp.Channel, queue string, most int, visit Visitor) (int, error) {
	var copies []*Publishing
	var tags []uint64
	var afterwards []func()
	for size := 0; len(copies) < most && size < rotateBytes; {
		raw, ok, err := ch.Get(queue, false)
		if err != nil {
			return 0, classify(err)
		}
		if !ok {
			break
		}
		received := &Received{raw}
		kept := received.Republish("", queue)
		afterwards = append(afterwards, visit(received, kept.Headers))
		copies, tags = append(copies, kept), append(tags, raw.DeliveryTag)
		size += len(raw.Body)
	}
	var moved []uint64
	var failure error
	for i, err := range c.Publish(ctx, copies) {
		if err == nil {
			moved = append(moved, tags[i])
		} else {
			failure = fmt.Errorf("move a message to the back of the queue: %w", err)
		}
	}
	if failure == nil && len(moved) > 0 {
		moved = moved[len(moved)-1:] // one ack for all: a long run of single ones can be lost in a close
	}
	for _, tag := range moved {
		if err := ch.Ack(tag, failure == nil); err != nil {
			return 0, classify(err)
		}
	}
	if failure != nil {
		return 0, failure
	}
	// The answer to this comes after the queue has taken the acks.
	if _, err := ch.QueueDeclarePassive(queue, true, false, false, false, nil); err != nil {
		return 0, classify(err)
	}
	for _, then := range afterwards {
		then()
	}
	return len(copies), nil
}

// lock takes an exclusive queue, which the broker frees if this process dies.
func (c *Conn) lock(queue string) (unlock func(), err error) {
	name := queue + ".lock"
	err = c.request(func(ch *amqp.Channel) error {
		_, err := ch.QueueDeclare(name, false, false, true, false, Table{"x-queue-type": "classic"})
		return err
	})
	if e, ok := errors.AsType[*RefusedError](err); ok && e.Code == amqp.ResourceLocked {
		return nil, ErrBeingRead
	}
	return func() {
		_ = c.request(func(ch *amqp.Channel) error {
			_, err := ch.QueueDelete(name, false, false, false)
			return err
		})
	}, err
}
