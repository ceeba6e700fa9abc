package config

import (
	"strings"
)

// Broker says how to reach RabbitMQ.
type Broker struct {
	URLs          []Secret // the nodes of one cluster; at least one
	TLS           TLS
	ManagementURL Secret // empty if there is none
	Declare       bool   // false: kzhost declares nothing at all, whatever a queue says
}

type brokerSection struct {
	URL           list[brokerURL]  `key:"url" required:"true" stand-in:"amqps://unused.invalid/"`
	TLS           tlsSection       `key:"tls"`
	ManagementURL setting[httpURL] `key:"management-url" stand-in:"https://unused.invalid/"`
	Declare       setting[boolean] `key:"declare" default:"true"`
}

func (b brokerSection) check(p *problems) {
	for _, u := range b.URL.value {
		if b.TLS.given() && u.usable() && !u.value.encrypted() {
			p.addf(u.at, "must begin with amqps://, since broker.tls is set")
		}
	}
}

func (b brokerSection) resolve() Broker {
	return Broker{
		URLs:          texts[Secret](b.URL),
		TLS:           b.TLS.loaded,
		ManagementURL: Secret(b.ManagementURL.value),
		Declare:       bool(b.Declare.value),
	}
}

type brokerURL string

func (u *brokerURL) parse(text string) error {
	*u = brokerURL(text)
	return checkURL(text, "amqp")
}

func (u brokerURL) encrypted() bool { return strings.HasPrefix(strings.ToLower(string(u)), "amqps:") }

// Exchanges names the exchanges that kzhost declares.
type Exchanges struct {
	Events     string
	DeadLetter string
	Others     []Exchange
}

// Exchange is an exchange beside the two that queues use by default.
type Exchange struct {
	Name, Type string
	Origin     string
}

type exchangesSection struct {
	Events     setting[exchangeName] `key:"events" default:"krizaka.events"`
	DeadLetter setting[exchangeName] `key:"dead-letter" default:"krizaka.dlx"`
	Others     list[exchangeEntry]   `key:"others"`
}

func (e exchangesSection) check(p *problems) {
	if !e.Events.bad && e.Events.value == e.DeadLetter.value {
		p.addf(blame(e.DeadLetter.source, e.Events.source), "events and dead-letter must be two exchanges: one is a topic exchange, the other direct")
	}
	named := map[exchangeName]bool{e.Events.value: true, e.DeadLetter.value: true}
	for _, other := range e.Others.value {
		if name := other.value.Name; name.usable() && named[name.value] {
			p.addf(name.at, "duplicate exchange; it is named above, or is exchanges.events or exchanges.dead-letter")
		}
		named[other.value.Name.value] = true
	}
}

func (e exchangesSection) resolve(path string) Exchanges {
	exchanges := Exchanges{Events: string(e.Events.value), DeadLetter: string(e.DeadLetter.value)}
	for _, other := range e.Others.value {
		exchanges.Others = append(exchanges.Others, Exchange{
			Name: string(other.value.Name.value), Type: string(other.value.Type.value), Origin: other.at.in(path),
		})
	}
	return exchanges
}

// types returns the type of each exchange that the file declares for queues to bind to.
func (e exchangesSection) types() map[string]exchangeType {
	types := map[string]exchangeType{string(e.Events.value): "topic"}
	for _, other := range e.Others.value {
		types[string(other.value.Name.value)] = other.value.Type.value
	}
	return types
}

type exchangeEntry struct {
	Name setting[exchangeName] `key:"name" required:"true"`
	Type setting[exchangeType] `key:"type" required:"true"`
}

type exchangeType string

func (t *exchangeType) parse(text string) error {
	return choose(t, text, "direct", "fanout", "topic", "headers")
}

type exchangeName string

func (n *exchangeName) parse(s string) error {
	*n = exchangeName(s)
	return checkDeclarable(s, maxName)
}
