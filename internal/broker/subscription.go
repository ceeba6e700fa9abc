package broker

import (
	"context"
	"errors"

	amqp "github.com/rabbitmq/amqp091-go"
)

const consumerTag = "kzhost"

// ErrCancelled means that no more deliveries will come, though the channel lives.
var ErrCancelled = errors.New("the consumer was cancelled: the queue was deleted or lost its leader")

// Subscription consumes one queue on a connection of its own, so that a delivery
// that breaks the connection harms no other queue.
type Subscription struct {
	conn       *Conn
	ch         *amqp.Channel
	closed     <-chan *amqp.Error
	deliveries <-chan amqp.Delivery
	acker      *acker
}

// Subscribe starts consuming a queue. The connection is cut when ctx ends.
func (d *Dialer) Subscribe(ctx context.Context, queue string, prefetch int) (*Subscription, error) {
	conn, err := d.Dial(ctx, queue)
	if err != nil {
		return nil, err
	}
	s := &Subscription{conn: conn}
	if err := s.consume(queue, prefetch); err != nil {
		conn.Close()
		return nil, classify(err)
	}
	s.acker = startAcker(s.ch, prefetch)
	return s, nil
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
		_ = s.ch.Cancel(consumerTag, true)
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
