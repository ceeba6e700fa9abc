package broker

import (
	"errors"

	amqp "github.com/rabbitmq/amqp091-go"
)

// DeclareExchange creates a durable exchange, unless an equal one exists.
func (c *Conn) DeclareExchange(name, kind string) error {
	return c.request(func(ch *amqp.Channel) error {
		return ch.ExchangeDeclare(name, kind, true, false, false, false, nil)
	})
}

// DeclareQueue creates a durable queue, unless an equal one exists.
func (c *Conn) DeclareQueue(name string, arguments Table) error {
	return c.request(func(ch *amqp.Channel) error {
		_, err := ch.QueueDeclare(name, true, false, false, false, arguments)
		return err
	})
}

// Binding routes to a queue the messages of an exchange that match a key or, on a
// headers exchange, the arguments.
type Binding struct {
	Queue, Exchange, Key string
	Arguments            Table
}

// Bind creates a binding, unless it exists.
func (c *Conn) Bind(b Binding) error {
	return c.request(func(ch *amqp.Channel) error {
		return ch.QueueBind(b.Queue, b.Key, b.Exchange, false, b.Arguments)
	})
}

// FindExchange returns nil if the exchange exists, whatever its type.
func (c *Conn) FindExchange(name string) error {
	return c.request(func(ch *amqp.Channel) error {
		return ch.ExchangeDeclarePassive(name, amqp.ExchangeTopic, true, false, false, false, nil)
	})
}

// IsNotFound reports whether err says that a queue or an exchange does not exist.
func IsNotFound(err error) bool {
	e, ok := errors.AsType[*RefusedError](err)
	return ok && e.Code == amqp.NotFound
}

// IsForbidden reports whether err says that the user lacks a permission.
func IsForbidden(err error) bool {
	e, ok := errors.AsType[*RefusedError](err)
	return ok && e.Code == amqp.AccessRefused
}

// DeclareFanout creates a durable fanout exchange that only other exchanges can reach.
func (c *Conn) DeclareFanout(name string, arguments Table) error {
	return c.request(func(ch *amqp.Channel) error {
		return ch.ExchangeDeclare(name, amqp.ExchangeFanout, true, false, true, false, arguments)
	})
}

// BindExchange routes to an exchange what b routes to its queue.
func (c *Conn) BindExchange(exchange string, b Binding) error {
	return c.request(func(ch *amqp.Channel) error {
		return ch.ExchangeBind(exchange, b.Key, b.Exchange, false, b.Arguments)
	})
}

// Unbind removes a binding, if it exists.
func (c *Conn) Unbind(b Binding) error {
	return c.request(func(ch *amqp.Channel) error {
		return ch.QueueUnbind(b.Queue, b.Key, b.Exchange, b.Arguments)
	})
}

// DeleteExchange deletes an exchange, with the bindings from and to it.
func (c *Conn) DeleteExchange(name string) error {
	return c.request(func(ch *amqp.Channel) error { return ch.ExchangeDelete(name, false, false) })
}

// DeleteQueue deletes a queue, and returns how many messages went with it. With
// ifIdle the broker refuses while it has a ready message or a consumer; only a
// classic queue can be asked that.
func (c *Conn) DeleteQueue(name string, ifIdle bool) (lost int, err error) {
	err = c.request(func(ch *amqp.Channel) (err error) {
		lost, err = ch.QueueDelete(name, ifIdle, ifIdle, false)
		return err
	})
	return lost, err
}
