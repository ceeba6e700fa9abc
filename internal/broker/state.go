package broker

import (
	"errors"
	"fmt"

	amqp "github.com/rabbitmq/amqp091-go"
)

// QueueState is all that AMQP tells of a queue.
type QueueState struct {
	Messages  int // ready for delivery; those that a consumer holds unacked are not counted
	Consumers int
}

// QueueState asks for the state of a queue, and declares nothing. For a missing
// queue the error is IsNotFound, and the broker writes a line to its log.
func (c *Conn) QueueState(queue string) (QueueState, error) {
	var q amqp.Queue
	err := c.request(func(ch *amqp.Channel) (err error) {
		q, err = ch.QueueDeclarePassive(queue, true, false, false, false, nil)
		return err
	})
	if IsForbidden(err) {
		err = fmt.Errorf("%w; this broker shows a queue only to a user with a permission on it, so import the output of `kzhost topology export --rabbitmq %s`",
			err, c.version())
	}
	return QueueState{Messages: q.Messages, Consumers: q.Consumers}, err
}

// VerifiedState is QueueState for a caller that would lose or miss messages if a full queue looked
// empty. When a quorum queue's leader is slow to answer, the broker reports no messages and no
// consumers. So that answer is checked by fetching a message, if this user may read the queue.
func (c *Conn) VerifiedState(queue string) (QueueState, error) {
	state, err := c.QueueState(queue)
	if err != nil || state != (QueueState{}) {
		return state, err
	}
	if state.Messages, err = c.countByGet(queue); IsForbidden(err) {
		return state, nil
	}
	return state, err
}

// Empty reports whether a queue has no message ready. Like VerifiedState, it checks a count of 0.
func (c *Conn) Empty(queue string) (bool, error) {
	if state, err := c.QueueState(queue); err != nil || state.Messages > 0 {
		return false, err
	}
	messages, err := c.countByGet(queue)
	return messages == 0 && err == nil, err
}

// countByGet counts the ready messages by taking the first and giving it back, which counts as a delivery.
func (c *Conn) countByGet(queue string) (int, error) {
	// This needs a channel of its own. On RabbitMQ 3.10 a channel remembers the type of a queue
	// that it has fetched from, and crashes if the queue is recreated with another type. Closing
	// the channel also requeues the message.
	ch, err := c.amqp.Channel()
	if err != nil {
		return 0, classify(err)
	}
	defer func() { _ = ch.Close() }()
	first, found, err := ch.Get(queue, false)
	err = classify(err)
	if e, ok := errors.AsType[*RefusedError](err); ok && e.Code == amqp.ResourceLocked {
		return 0, nil // a quorum queue with a single active consumer allows no get
	}
	if !found {
		return 0, err
	}
	return 1 + int(first.MessageCount), nil
}
