package ops

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/kzhost/kzhost/internal/broker"
	"github.com/kzhost/kzhost/internal/config"
	"github.com/kzhost/kzhost/internal/topology"
)

func (o *Operator) queueStatuses(ctx context.Context, withParked bool) []QueueStatus {
	statuses := make([]QueueStatus, len(o.cfg.Queues))
	if len(statuses) == 0 {
		return statuses
	}
	conn, dialErr := o.queries.get(ctx)
	var wg sync.WaitGroup
	turns := make(chan struct{}, 8) // each takes a channel
	for i, q := range o.cfg.Queues {
		turns <- struct{}{}
		wg.Go(func() {
			defer func() { <-turns }()
			status, err := QueueStatus{Name: q.Name}, dialErr
			if q.DeadLetter != nil {
				status.DeadLetterQueue = q.DeadLetter.Queue
			}
			if err == nil {
				status.QueueCounts, err = o.queueCounts(ctx, conn, q, withParked)
			}
			if err != nil {
				status.Error = explain(ctx, "RabbitMQ", err)
			}
			statuses[i] = status
		})
	}
	wg.Wait()
	return statuses
}

func (o *Operator) queueCounts(ctx context.Context, conn *broker.Conn, q config.Queue, withParked bool) (*QueueCounts, error) {
	state, err := queueState(ctx, conn, q.Name)
	if err != nil {
		return nil, err
	}
	counts := &QueueCounts{Depth: state.Messages, Consumers: state.Consumers}
	if q.DeadLetter != nil {
		if state, err = queueState(ctx, conn, q.DeadLetter.Queue); err != nil {
			return nil, err
		}
		counts.DeadLetters, counts.deadLetterReaders = state.Messages, state.Consumers
		if depth, ok := o.reading.Load(q.DeadLetter.Queue); ok {
			counts.DeadLetters = max(state.Messages, int(depth.(*atomic.Int64).Load()))
		}
	}
	if withParked && len(q.Handlers()) > 0 {
		if counts.Parked, err = o.parked(ctx, conn, q); err != nil {
			return nil, err
		}
	}
	return counts, nil
}

// absentFor is how long a wait queue that was missing is not asked for again. Most
// never exist, and each question about one leaves an error in the broker's log.
const absentFor = 30 * time.Second

func (o *Operator) parked(ctx context.Context, conn *broker.Conn, q config.Queue) (total int, err error) {
	for _, wait := range topology.WaitQueues(q) {
		if at, ok := o.absent.Load(wait.Name); ok && time.Since(at.(time.Time)) < absentFor {
			continue
		}
		state, err := queueState(ctx, conn, wait.Name)
		if errors.Is(err, ErrNotSetUp) {
			o.absent.Store(wait.Name, time.Now())
		} else if err != nil {
			return 0, err
		}
		total += state.Messages
	}
	return total, nil
}

func queueState(ctx context.Context, conn *broker.Conn, queue string) (broker.QueueState, error) {
	return askQueue(ctx, conn, queue, conn.QueueState)
}

// askQueue returns when ctx ends. The question that it leaves behind ends with the
// broker's answer or with the connection, which is closed if the broker was too slow.
func askQueue(ctx context.Context, conn *broker.Conn, queue string, ask func(string) (broker.QueueState, error)) (broker.QueueState, error) {
	if ctx.Err() != nil {
		return broker.QueueState{}, ctx.Err()
	}
	var state broker.QueueState
	answered := make(chan error, 1)
	go func() {
		var err error
		state, err = ask(queue)
		answered <- err
	}()
	select {
	case err := <-answered:
		if broker.IsNotFound(err) {
			err = kindError{fmt.Errorf("queue %q is not on the broker; `kzhost topology apply` declares the queues of the file", queue), ErrNotSetUp}
		}
		return state, err
	case <-ctx.Done():
		if errors.Is(context.Cause(ctx), errNoAnswer) {
			conn.Close()
		}
		return broker.QueueState{}, ctx.Err()
	}
}
