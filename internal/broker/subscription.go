package broker

import (
	"context"
	"errors"

	amqp "github.com/rabbitmq/amqp091-go"
)

const consumerTag = "kzhost"

// ErrCancelled means that no more deliveries will come, though the channel lives.
var ErrCancelled = errors.New("the consumer was cancelled: the queue was deleted or lost its leader")

// ErrNotAlone means that a queue that should have one consumer has another.
var ErrNotAlone = errors.New("another consumer is on the queue")

// Subscription consumes one queue on a connection of its own, so that a delivery
// that breaks the connection harms no other queue.
type Subscription struct {
	conn       *Conn
	ch         *amqp.Channel
	closed     <-chan *amqp.Error
	deliveries <-chan amqp.Delivery
	acker      *acker
	alone      bool
}

// Subscribe starts consuming a queue. The connection is cut when ctx ends.
func (d *Dialer) Subscribe(ctx context.Context, queue string, prefetch int) (*Subscription, error) {
	return d.subscribe(ctx, queue, prefetch, &Subscription{})
}

// SubscribeAlone is Subscribe for a queue that no one else may consume. A consumer
// that the broker still counts may hold earlier messages, so that is ErrNotAlone.
func (d *Dialer) SubscribeAlone(ctx context.Context, queue string, prefetch int) (*Subscription, error) {
	return d.subscribe(ctx, queue, prefetch, &Subscription{alone: true})
}

func (d *Dialer) subscribe(ctx context.Context, queue string, prefetch int, s *Subscription) (_ *Subscription, err error) {
	if s.conn, err = d.Dial(ctx, queue); err != nil {
		return nil, err
	}
	if err = s.wantConsumers(queue, 0); err == nil {
		err = classify(s.consume(queue, prefetch))
	}
	if err == nil {
		err = s.wantConsumers(queue, 1)
	}
	if err != nil {
		s.conn.Close()
		return nil, err
	}
	s.acker = startAcker(s.ch, prefetch)
	return s, nil
}

// wantConsumers returns ErrNotAlone unless a queue that must have one consumer has exactly n.
func (s *Subscription) wantConsumers(queue string, n int) error {
	if !s.alone {
		return nil
	}
	// A quorum queue whose leader is slow to answer is reported as all zeros, so those are asked again.
	var state QueueState
	for tries := 0; tries < 3 && state == (QueueState{}); tries++ {
		var err error
		if state, err = s.conn.QueueState(queue); err != nil {
			return err
		}
	}
	if state.Consumers != n {
		return ErrNotAlone
	}
	return nil
}

func (s *Subscription) consume(queue string, prefetch int) (err error) {
	if s.ch, err = s.conn.amqp.Channel(); err != nil {
		return err
	}
	s.closed = s.ch.NotifyClose(make(chan *amqp.Error, 1))
	if err := s.ch.Qos(prefetch, 0, false); err != nil {
		return err
	}
	s.deliveries, err = s.ch.Consume(queue, consumerTag, false, false, false, false, nil)
	return err
}

// Next returns the next delivery. After an error there are no more, though
// those already returned can be acked for as long as the channel lives.
func (s *Subscription) Next(ctx context.Context) (*Delivery, error) {
	select {
	case <-ctx.Done():
		// A lone consumer stays subscribed while it holds messages, so that SubscribeAlone on
		// another host sees it and does not start on later ones.
		if s.alone {
			go s.discard()
		} else {
			_ = s.ch.Cancel(consumerTag, true)
		}
		return nil, ctx.Err()
	case raw, open := <-s.deliveries:
		switch {
		case open:
			s.conn.sock.hold(len(raw.Body))
			return &Delivery{Received: Received{raw}, sub: s, slot: s.acker.track(raw.DeliveryTag)}, nil
		case s.ch.IsClosed():
			return nil, closeCause(<-s.closed)
		default:
			return nil, ErrCancelled
		}
	}
}

// discard keeps what still arrives from piling up in the library. It stays unacked.
func (s *Subscription) discard() {
	for open := true; open; {
		_, open = <-s.deliveries
	}
}

// Held returns how many deliveries are unacked, and the bytes of their bodies.
func (s *Subscription) Held() (messages, bytes int) {
	return s.acker.unsettled(), s.conn.sock.holding()
}

// Cancel asks for no more deliveries. Next returns those on their way, and then ErrCancelled.
func (s *Subscription) Cancel() {
	_ = s.ch.Cancel(consumerTag, false) // it fails only on a closed channel, which Next reports
}

// Close sends the last acks and ends the connection. The broker takes back what is unacked.
func (s *Subscription) Close() {
	s.acker.stop()
	s.conn.sock.liftLimit()
	s.conn.Close()
}

// Delivery is a message of a subscription.
type Delivery struct {
	Received
	sub  *Subscription
	slot *slot
}

// Ack tells the broker, soon, to forget the message. If the channel has closed,
// the message is delivered again instead.
func (d *Delivery) Ack() {
	d.sub.acker.settle(d.slot)
	d.sub.conn.sock.hold(-len(d.Body()))
}
