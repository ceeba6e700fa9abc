package broker

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"
)

const (
	movePrefetch = 500
	// moveIdle ends the wait for messages that were counted, but have since expired.
	moveIdle = time.Second
)

// Move takes messages from a queue in order, publishes copyOf each on conn, and acks each once the
// broker has confirmed its copy. It calls moved with the size of every batch.
//
// After count messages, or when ctx ends, it cancels the subscription but still moves what has
// already been sent to it, so no message is requeued unless something fails. It also stops after
// moveIdle without a message, so it may move fewer than count.
func (s *Subscription) Move(ctx context.Context, conn *Conn, count int, copyOf func(*Received) (*Publishing, error), moved func(int)) error {
	var running sync.WaitGroup
	defer running.Wait()
	defer s.Close()
	// Cancel runs in the background, since the broker's reply may be queued behind deliveries that
	// this loop has yet to take.
	enough := sync.OnceFunc(func() { running.Go(s.Cancel) })

	var ended error
	arrivals := make(chan *Delivery, movePrefetch) // room for all that can be unacked
	running.Go(func() {
		defer close(arrivals)
		for ended == nil {
			var d *Delivery
			if d, ended = s.Next(context.WithoutCancel(ctx)); ended == nil {
				arrivals <- d
			}
		}
	})
	for {
		select {
		case <-time.After(moveIdle):
			enough()
		case first, open := <-arrivals:
			if !open && errors.Is(ended, ErrCancelled) {
				return ctx.Err()
			} else if !open {
				return ended
			}
			batch := []*Delivery{first}
			for range len(arrivals) {
				batch = append(batch, <-arrivals)
			}
			if err := moveBatch(context.WithoutCancel(ctx), conn, batch, copyOf); err != nil {
				return err
			}
			moved(len(batch))
			if count -= len(batch); count <= 0 || ctx.Err() != nil {
				enough()
			}
		}
	}
}

// SubscribeToMove returns a subscription for one Move, which closes it.
func (d *Dialer) SubscribeToMove(ctx context.Context, queue string) (*Subscription, error) {
	return d.Subscribe(ctx, queue, movePrefetch)
}

func moveBatch(ctx context.Context, conn *Conn, batch []*Delivery, copyOf func(*Received) (*Publishing, error)) (failure error) {
	copies := make([]*Publishing, len(batch))
	for i, d := range batch {
		if copies[i], failure = copyOf(&d.Received); failure != nil {
			return failure
		}
	}
	for i, err := range conn.Publish(ctx, copies) {
		if err == nil {
			batch[i].Ack()
		} else if failure == nil {
			failure = fmt.Errorf("copy message %q to %q: %w", copies[i].MessageId, copies[i].Key, err)
		}
	}
	return failure
}
