// Package topology says which exchanges, queues and bindings kzhost.yaml implies,
// compares them with the broker's, and keeps them declared. It deletes nothing
// that the file names; only package migrate does.
package topology

import (
	"math"
	"slices"

	"github.com/kzhost/kzhost/internal/broker"
	"github.com/kzhost/kzhost/internal/config"
)

// The arguments of a queue that kzhost sets.
const (
	ArgType               = "x-queue-type"
	ArgDeadLetterExchange = "x-dead-letter-exchange"
	ArgDeadLetterKey      = "x-dead-letter-routing-key"
	ArgDeadLetterStrategy = "x-dead-letter-strategy"
	ArgDeliveryLimit      = "x-delivery-limit"
	ArgOverflow           = "x-overflow"
)

// RejectPublish is the overflow under which a full queue refuses a message, and does not drop its oldest.
const RejectPublish = "reject-publish"

// NoDeliveryLimit stands in for -1, which only RabbitMQ 4 takes for none.
const NoDeliveryLimit = math.MaxInt32

// Topology is all that a file implies for the broker, but the wait queues.
type Topology struct {
	Exchanges []Exchange
	Queues    []Queue
	Bindings  []Binding
	Passive   bool // broker.declare is false: all of it is only looked for
}

// Exchange is a durable exchange.
type Exchange struct {
	Name, Kind string
	AnyKind    bool   // the file gives it no type, so one that exists will do
	Foreign    bool   // someone else declares it
	Origin     string // the setting that asks for it
}

// Queue is a durable queue.
type Queue struct {
	Name      string
	Arguments broker.Table
	Foreign   bool
	Origin    string
	Entry     string // the queue of the file that it is, or is the DLQ of; "" for a wait queue
	// Unconsumed says that this host has no consumer on Entry, which would keep a migration from starting.
	Unconsumed bool
}

// Binding routes an exchange's messages to a queue.
type Binding struct {
	broker.Binding
	Foreign bool
	Origin  string
}

// Of returns the topology of a file. A default queue's arguments are exactly the
// kit's: with one more, a kit service that declares the same queue would be refused.
func Of(cfg *config.Config) Topology {
	t := Topology{Passive: !cfg.Broker.Declare}
	for _, e := range cfg.Exchanges.Others {
		t.addExchange(Exchange{Name: e.Name, Kind: e.Type, Origin: e.Origin})
	}
	t.addExchange(Exchange{Name: cfg.Exchanges.Events, Kind: "topic", Origin: cfg.Path + ": exchanges.events"})
	t.addExchange(Exchange{Name: cfg.Exchanges.DeadLetter, Kind: "direct", Origin: cfg.Path + ": exchanges.dead-letter"})
	for _, q := range cfg.Queues {
		if d := q.DeadLetter; d != nil {
			t.addExchange(Exchange{Name: d.Exchange, Kind: "direct", AnyKind: true, Foreign: !d.Declare, Origin: q.Origin})
			t.Queues = append(t.Queues, Queue{Name: d.Queue, Arguments: broker.Table{ArgType: d.Type}, Foreign: !d.Declare, Origin: q.Origin, Entry: q.Name, Unconsumed: !q.Consumed()})
			t.Bindings = append(t.Bindings, Binding{broker.Binding{Queue: d.Queue, Exchange: d.Exchange, Key: d.Key, Arguments: broker.Table{}}, !d.Declare, q.Origin})
		}
		t.Queues = append(t.Queues, Queue{Name: q.Name, Arguments: argumentsOf(q), Foreign: !q.Declare, Origin: q.Origin, Entry: q.Name, Unconsumed: !q.Consumed()})
		for _, b := range q.Bind {
			t.addExchange(Exchange{Name: b.Exchange, AnyKind: true, Foreign: true, Origin: q.Origin})
			binding := broker.Binding{Queue: q.Name, Exchange: b.Exchange, Key: b.Key, Arguments: overlay(broker.Table{}, b.Arguments)}
			t.Bindings = append(t.Bindings, Binding{binding, !q.Declare, q.Origin})
		}
	}
	if t.Passive { // nobody should have to create a default exchange that nothing uses
		t.Exchanges = slices.DeleteFunc(t.Exchanges, func(e Exchange) bool {
			unused := e.Name == cfg.Exchanges.DeadLetter || e.Name == cfg.Exchanges.Events && cfg.Producer == "" && len(cfg.Outbox.Tables) == 0
			return unused && !slices.ContainsFunc(t.Bindings, func(b Binding) bool { return b.Exchange == e.Name })
		})
	}
	return t
}

func argumentsOf(q config.Queue) broker.Table {
	arguments := broker.Table{ArgType: q.Type}
	if q.DeadLetter != nil {
		arguments[ArgDeadLetterExchange], arguments[ArgDeadLetterKey] = q.DeadLetter.Exchange, q.DeadLetter.Key
	}
	if q.OrderBy != nil && q.Type == config.Quorum {
		// A republish would reset the count of deliveries, but also lose the order.
		arguments[ArgDeliveryLimit] = int64(NoDeliveryLimit)
	}
	return overlay(arguments, q.Arguments)
}

func overlay(base broker.Table, over config.Arguments) broker.Table {
	for name, value := range over {
		if base[name] = value; value == nil {
			delete(base, name)
		}
	}
	return base
}

// addExchange keeps the first mention of a name, unless only a later one declares it.
func (t *Topology) addExchange(e Exchange) {
	if i := slices.IndexFunc(t.Exchanges, func(other Exchange) bool { return other.Name == e.Name }); i < 0 {
		t.Exchanges = append(t.Exchanges, e)
	} else if t.Exchanges[i].Foreign && !e.Foreign {
		t.Exchanges[i] = e
	}
}

// BindingsOf returns the bindings that the file lists for a queue.
func (t Topology) BindingsOf(queue string) (bindings []broker.Binding) {
	for _, b := range t.Bindings {
		if b.Queue == queue {
			bindings = append(bindings, b.Binding)
		}
	}
	return bindings
}
