package consumer

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/kzhost/kzhost/internal/broker"
	"github.com/kzhost/kzhost/internal/deadletter"
	"github.com/kzhost/kzhost/internal/message"
	"github.com/kzhost/kzhost/internal/topology"
)

// copyRequest is a copy of a delivery on its way to the DLQ or to a wait queue.
type copyRequest struct {
	*broker.Publishing
	waitQueue *topology.Queue
}

func (c *Consumer) copyToWaitQueue(d *delivery, due time.Time) error {
	// A moment's slack, or a wait of exactly one rung would take the rung below.
	queue := topology.WaitQueue(c.Queue, time.Until(due)+100*time.Millisecond)
	parked := d.Republish("", queue.Name)
	parked.Headers[message.HeaderParked] = broker.Table(d.parked(due).Encode())
	return c.copies.Do(c.work, copyRequest{parked, &queue})
}

func (c *Consumer) copyToDLQ(d *delivery, cause message.Outcome) error {
	letter := d.Republish(c.Queue.DeadLetter.Exchange, c.Queue.DeadLetter.Key)
	delete(letter.Headers, message.HeaderParked)
	deadletter.Mark(letter, deadletter.Failure{
		Reason:     cause.Reason,
		Detail:     cause.Detail,
		Exchange:   d.exchange,
		RoutingKey: d.message.RoutingKey,
		Attempts:   d.ticket.Attempts,
		FailedAt:   time.Now(),
	})
	return c.copies.Do(c.work, copyRequest{Publishing: letter})
}

// sendCopies publishes a batch of copies, and mends what kept any from arriving.
func (c *Consumer) sendCopies(requests []copyRequest) []error {
	var trouble error
	copies := make([]*broker.Publishing, len(requests))
	for i, r := range requests {
		copies[i] = r.Publishing
		if r.waitQueue != nil && !c.waitQueues[r.Key] && trouble == nil {
			trouble = c.Topology.DeclareQueue(*r.waitQueue)
			c.waitQueues[r.Key] = trouble == nil
		}
	}
	// At the start and after a reconnect, deliveries can come before the publisher is there.
	connecting, cancel := context.WithTimeout(c.work, askAgain)
	defer cancel()
	c.Publisher.Await(connecting)
	errs := c.Publisher.Publish(c.work, copies)
	missing := false
	for i, err := range errs {
		missing = missing || errors.Is(err, broker.ErrUnroutable) || broker.IsNotFound(err)
		if err != nil && trouble == nil {
			trouble = fmt.Errorf("copy a message to %q: %w", copies[i].Key, err)
		}
	}
	if missing {
		clear(c.waitQueues)
		_ = c.Topology.Repair(c.work) // the next try tells whether it helped
	}
	// The publisher reports an outage itself.
	if trouble != nil && !errors.Is(trouble, broker.ErrOffline) && time.Since(c.complainedAt) > time.Minute {
		c.complainedAt = time.Now()
		c.Log.Error("a message stays unacked until the broker takes its copy", "error", trouble)
	}
	return errs
}
