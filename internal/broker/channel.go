package broker

import (
	amqp "github.com/rabbitmq/amqp091-go"
)

// maxUnconfirmed bounds the publishes in flight on one channel. The channel has
// room for as many returns, because the library drops one that finds no room.
const maxUnconfirmed = 1024

// channel is a channel in confirm mode. It has one user at a time, so a refusal,
// which closes it, reaches no one else.
type channel struct {
	*amqp.Channel
	closed  <-chan *amqp.Error
	returns <-chan amqp.Return // nil until the first publish
}

func (c *Conn) takeChannel() (*channel, error) {
	c.mu.Lock()
	for len(c.idle) > 0 {
		ch := c.idle[len(c.idle)-1]
		c.idle = c.idle[:len(c.idle)-1]
		if !ch.IsClosed() {
			c.mu.Unlock()
			return ch, nil
		}
	}
	c.mu.Unlock()

	inner, err := c.amqp.Channel()
	if err != nil {
		return nil, classify(err)
	}
	ch := &channel{Channel: inner, closed: inner.NotifyClose(make(chan *amqp.Error, 1))}
	return ch, classify(inner.Confirm(false))
}

func (c *Conn) putChannel(ch *channel) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.idle = append(c.idle, ch)
}
