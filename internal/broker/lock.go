package broker

import (
	"errors"
	"fmt"
	"strings"

	amqp "github.com/rabbitmq/amqp091-go"
)

// ErrBeingRead means that another process holds the queue's lock.
var ErrBeingRead = errors.New("someone else is reading it; try again when they have finished")

// LockQueue returns the name of the empty queue that stands for a queue's lock.
func LockQueue(queue string) string {
	return queue + ".lock"
}

// Lock takes a queue's lock, which the broker frees if this process dies. Normally the lock is an
// exclusive queue, named by LockQueue. A user who may not declare queues cannot create that, so an
// administrator can provide a durable queue of the same name. The lock is then to be that queue's
// exclusive consumer.
func (c *Conn) Lock(queue string) (unlock func(), err error) {
	name := LockQueue(queue)
	declaring := c.request(func(ch *amqp.Channel) error {
		_, err := ch.QueueDeclare(name, false, false, true, false, Table{"x-queue-type": "classic"})
		return err
	})
	if declaring == nil {
		return func() {
			_ = c.request(func(ch *amqp.Channel) error {
				_, err := ch.QueueDelete(name, false, false, false)
				return err
			})
		}, nil
	}
	if !isLocked(declaring) && !IsForbidden(declaring) {
		return nil, declaring
	}
	unlock, err = c.consumeAlone(name)
	switch {
	case isLocked(err), isLocked(declaring) && IsNotFound(err): // its owner may have just let go
		return nil, ErrBeingRead
	case isRefused(err):
		return nil, fmt.Errorf("this broker user can neither declare nor consume the lock %q; "+
			"have the output of `kzhost topology export` loaded, which has that queue and the permissions (%s)", name, err.Error())
	}
	return unlock, err
}

func (c *Conn) consumeAlone(queue string) (stop func(), err error) {
	ch, err := c.amqp.Channel()
	if err == nil {
		_, err = ch.Consume(queue, consumerTag, true, true, false, false, nil)
	}
	if err != nil {
		return nil, classify(err)
	}
	return func() { _ = ch.Close() }, nil
}

// isLocked reports whether err says that a queue, or consuming it, is exclusive to someone else.
func isLocked(err error) bool {
	e, ok := errors.AsType[*RefusedError](err)
	return ok && (e.Code == amqp.ResourceLocked || e.Code == amqp.AccessRefused && strings.HasSuffix(e.Reason, "in exclusive use"))
}
