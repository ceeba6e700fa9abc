package topology

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/kzhost/kzhost/internal/broker"
	"github.com/kzhost/kzhost/internal/config"
)

// defaultExchange is the name by which permissions know the nameless exchange.
const defaultExchange = "amq.default"

// Definitions is a RabbitMQ definitions file. It holds no user and no password.
type Definitions struct {
	Exchanges   []ExchangeDefinition `json:"exchanges"`
	Queues      []QueueDefinition    `json:"queues"`
	Bindings    []BindingDefinition  `json:"bindings"`
	Policies    []Policy             `json:"policies"`
	Permissions []Permission         `json:"permissions"`
}

// QueueDefinition is a queue in a definitions file.
type QueueDefinition struct {
	Vhost      string       `json:"vhost"`
	Name       string       `json:"name"`
	Durable    bool         `json:"durable"`
	AutoDelete bool         `json:"auto_delete"`
	Arguments  broker.Table `json:"arguments"`
}

// ExchangeDefinition is an exchange in a definitions file.
type ExchangeDefinition struct {
	Vhost      string       `json:"vhost"`
	Name       string       `json:"name"`
	Type       string       `json:"type"`
	Durable    bool         `json:"durable"`
	AutoDelete bool         `json:"auto_delete"`
	Internal   bool         `json:"internal"`
	Arguments  broker.Table `json:"arguments"`
}

// BindingDefinition is a binding in a definitions file.
type BindingDefinition struct {
	Vhost           string       `json:"vhost"`
	Source          string       `json:"source"`
	Destination     string       `json:"destination"`
	DestinationType string       `json:"destination_type"`
	RoutingKey      string       `json:"routing_key"`
	Arguments       broker.Table `json:"arguments"`
}

// Policy is a policy in a definitions file.
type Policy struct {
	Vhost      string         `json:"vhost"`
	Name       string         `json:"name"`
	Pattern    string         `json:"pattern"`
	ApplyTo    string         `json:"apply-to"`
	Priority   int            `json:"priority"`
	Definition map[string]int `json:"definition"`
}

// Permission holds a pattern for the names that a user may configure, write and read.
type Permission struct {
	User      string `json:"user"`
	Vhost     string `json:"vhost"`
	Configure string `json:"configure"`
	Write     string `json:"write"`
	Read      string `json:"read"`
}

// Export returns all that the file declares, with every wait queue and lock that
// it may come to need, a policy for each DLQ, and the least that user must be permitted.
// Version is the broker's, or "" if it is not known.
func Export(cfg *config.Config, user, version string) Definitions {
	t, vhost := Of(cfg), broker.AccountOf(cfg.Broker).Vhost
	t.Queues = append(t.Queues, onDemand(cfg)...)
	for _, q := range cfg.Queues {
		if q.DeadLetter != nil {
			t.Queues = append(t.Queues, Queue{Name: broker.LockQueue(q.DeadLetter.Queue), Arguments: broker.Table{ArgType: config.Classic}})
		}
	}
	d := Definitions{Exchanges: []ExchangeDefinition{}, Queues: []QueueDefinition{}, Bindings: []BindingDefinition{}, Policies: dlqPolicies(cfg, vhost)}
	for _, e := range t.Exchanges {
		if !e.Foreign {
			d.Exchanges = append(d.Exchanges, ExchangeDefinition{Vhost: vhost, Name: e.Name, Type: e.Kind, Durable: true, Arguments: broker.Table{}})
		}
	}
	for _, q := range t.Queues {
		if !q.Foreign {
			d.Queues = append(d.Queues, QueueDefinition{Vhost: vhost, Name: q.Name, Durable: true, Arguments: q.Arguments})
		}
	}
	for _, b := range t.Bindings {
		if !b.Foreign {
			d.Bindings = append(d.Bindings, BindingDefinition{vhost, b.Exchange, b.Queue, "queue", b.Key, b.Arguments})
		}
	}
	needs := needsToRun(cfg)
	needs.addLooking(cfg, version)
	if !t.Passive {
		needs.addDeclaring(d)
	}
	d.Permissions = []Permission{{user, vhost, exactly(needs.configure), exactly(needs.write), exactly(needs.read)}}
	return d
}

// dlqPolicies lift the delivery limit, at which RabbitMQ 4 deletes a letter that was returned
// too often. An argument would keep a kit service from declaring the DLQ. Only one policy
// applies to a queue, so these rank below the default priority, and displace no other.
func dlqPolicies(cfg *config.Config, vhost string) []Policy {
	policies := []Policy{}
	for _, q := range cfg.Queues {
		if d := q.DeadLetter; d != nil && d.Type == config.Quorum {
			policies = append(policies, Policy{
				Vhost: vhost, Name: "kzhost." + d.Queue, Pattern: exactly([]string{d.Queue}), ApplyTo: "queues", Priority: -1,
				Definition: map[string]int{"delivery-limit": NoDeliveryLimit},
			})
		}
	}
	return policies
}

// onDemand returns the wait queues that a host declares when it first needs them.
func onDemand(cfg *config.Config) (queues []Queue) {
	for _, q := range cfg.Queues {
		if parks(q) {
			queues = append(queues, WaitQueues(q)...)
		}
	}
	return queues
}

// needs holds the names that a user must be permitted.
type needs struct{ configure, write, read []string }

func needsToRun(cfg *config.Config) (n needs) {
	if cfg.Producer != "" {
		n.write = append(n.write, cfg.Exchanges.Events)
		for _, e := range cfg.Exchanges.Others {
			n.write = append(n.write, e.Name) // an outbox row names its own exchange
		}
	}
	for _, q := range cfg.Queues {
		if len(q.Handlers()) > 0 {
			n.read = append(n.read, q.Name)
			n.write = append(n.write, q.DeadLetter.Exchange)
		}
		if d := q.DeadLetter; d != nil {
			n.read = append(n.read, d.Queue, broker.LockQueue(d.Queue))
			n.write = append(n.write, defaultExchange) // to park, and to read and replay dead letters
		}
	}
	return n
}

// addLooking lets the user ask for the state of each queue that a host or a command counts.
// From RabbitMQ 4.2.6 that takes any one permission on the queue. Write gives away the least,
// since it only allows a binding. Two of its releases insist on configure, which also allows deleting.
func (n *needs) addLooking(cfg *config.Config, version string) {
	granted := &n.write
	if version == "4.2.6" || version == "4.3.0" {
		granted = &n.configure
	}
	for _, q := range cfg.Queues {
		names := []string{q.Name}
		if q.DeadLetter != nil {
			names = append(names, q.DeadLetter.Queue)
		}
		for _, name := range slices.Clone(names) {
			names = append(names, BacklogOf(name)) // which tells that a migration is under way
		}
		if len(q.Handlers()) > 0 {
			for _, wait := range WaitQueues(q) {
				names = append(names, wait.Name)
			}
		}
		*granted = append(*granted, names...)
	}
}

func (n *needs) addDeclaring(d Definitions) {
	for _, e := range d.Exchanges {
		n.configure = append(n.configure, e.Name)
	}
	for _, q := range d.Queues {
		n.configure = append(n.configure, q.Name)
		if exchange, ok := q.Arguments[ArgDeadLetterExchange].(string); ok {
			n.read, n.write = append(n.read, q.Name), append(n.write, cmp.Or(exchange, defaultExchange))
		}
	}
	for _, b := range d.Bindings {
		n.read, n.write = append(n.read, b.Source), append(n.write, b.Destination)
	}
}

// exactly returns a pattern that matches these names and no other.
func exactly(names []string) string {
	if len(names) == 0 {
		return "^$"
	}
	slices.Sort(names)
	names = slices.Compact(names)
	for i, name := range names {
		names[i] = regexp.QuoteMeta(name)
	}
	return "^(" + strings.Join(names, "|") + ")$"
}
