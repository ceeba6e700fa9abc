package main

import (
	"context"
	"errors"
	"fmt"
	"slices"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/kzhost/kzhost/bench/peer"
)

// audit checks, once the contender has gone, that it did all the work exactly once.
func (t *trial) audit(ctx context.Context) error {
	queue, err := t.servers.queue(peer.Queue)
	if err != nil {
		return err
	}
	if t.path == relay {
		return t.auditRelay(ctx, queue.Messages)
	}
	return t.auditConsumer(ctx, queue.Messages)
}

func (t *trial) auditRelay(ctx context.Context, queued int) error {
	pending, err := t.servers.pendingRows(ctx)
	if err != nil {
		return err
	}
	var ids []string
	err = peer.Drain(ctx, t.servers.channel, queued, func(d amqp.Delivery) { ids = append(ids, d.MessageId) })
	return errors.Join(err, expect("pending rows", pending, 0), t.expectEachOnce("messages", ids))
}

func (t *trial) auditConsumer(ctx context.Context, queued int) error {
	dead, err := t.servers.queue(deadLetterQueue)
	err = errors.Join(err, expect("messages left in the queue", queued, 0), expect("dead letters", dead.Messages, 0))
	if err != nil || t.contender == ceiling {
		return err
	}
	done, err := t.servers.doneRows(ctx)
	err = errors.Join(err, expect("done rows", done, t.options.count))
	if t.path == webhook {
		err = errors.Join(err, t.expectEachOnce("webhook calls", t.receiver.received()))
	}
	if t.path.credits() {
		err = errors.Join(err, t.auditLedger(ctx))
	}
	return err
}

func (t *trial) expectEachOnce(what string, ids []string) error {
	distinct := slices.Compact(slices.Sorted(slices.Values(ids)))
	return errors.Join(expect(what, len(ids), t.options.count), expect("distinct ids", len(distinct), t.options.count))
}

func expect(what string, got, want int) error {
	if got != want {
		return fmt.Errorf("%d %s, want %d", got, what, want)
	}
	return nil
}
