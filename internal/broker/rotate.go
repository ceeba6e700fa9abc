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

// Visitor is shown a message, and may add to the headers of the copy that replaces it.
type Visitor func(r *Received, kept Table)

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
	// The answer to this comes after the queue has taken the acks.
	if _, err := ch.QueueDeclarePassive(queue, true, false, false, false, nil); err != nil {
		return classify(err)
	}
	return ctx.Err()
}

func (c *Conn) rotateSome(ctx context.Context, ch *amqp.Channel, queue string, most int, visit Visitor) (int, error) {
	var copies []*Publishing
	var tags []uint64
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
		visit(received, kept.Headers)
		copies, tags = append(copies, kept), append(tags, raw.DeliveryTag)
		size += len(raw.Body)
	}
	var failure error
	for i, err := range c.Publish(ctx, copies) {
		if err == nil {
			err = classify(ch.Ack(tags[i], false))
		}
		if err != nil {
			failure = fmt.Errorf("move a message to the back of the queue: %w", err)
		}
	}
	return len(copies), failure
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
