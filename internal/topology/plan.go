package topology

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/kzhost/kzhost/internal/broker"
	"github.com/kzhost/kzhost/internal/config"
)

// State is how a thing on the broker differs from the file.
type State string

// The states of a Difference.
const (
	Missing   State = "missing"
	Differs   State = "differs"
	Stale     State = "stale"     // a binding that the file does not list
	Migrating State = "migrating" // or left so by a migration that was stopped
)

// Difference is one exchange, queue or binding that is not as the file has it.
type Difference struct {
	State      State      `json:"state"`
	Kind       string     `json:"kind"`
	Name       string     `json:"name"`
	Mismatches []Mismatch `json:"mismatches,omitempty"`
	Remedy     string     `json:"remedy,omitempty"` // empty if Declare mends it
}

// Plan is how the broker differs from a file.
type Plan struct {
	Differences []Difference `json:"differences"`
	Unknown     []string     `json:"unknown"` // what could not be compared, and why
}

// planner makes a Plan. It only ever declares what it has just seen to exist.
type planner struct {
	Topology
	Plan
	conn    *broker.Conn
	missing map[Destination]bool

	// These are nil without a management-url.
	queues    map[string]ListedQueue
	exchanges []ExchangeDefinition
	bindings  map[Destination][]broker.Binding
}

// Compare returns how the broker differs from a file, and changes nothing.
func Compare(ctx context.Context, cfg *config.Config) (Plan, error) {
	conn, err := broker.NewDialer(cfg.Broker).Dial(ctx, "topology")
	if err != nil {
		return Plan{}, err
	}
	defer conn.Close()
	return compare(ctx, cfg, conn)
}

// Apply declares all that it can, as a host does at its start. It returns the plan
// from before, and an error that explains what it could not declare.
func Apply(ctx context.Context, cfg *config.Config) (Plan, error) {
	if !cfg.Broker.Declare {
		return Plan{}, fmt.Errorf("%s: broker.declare is false; import the output of `kzhost topology export` into the broker", cfg.Path)
	}
	conn, err := broker.NewDialer(cfg.Broker).Dial(ctx, "topology")
	if err != nil {
		return Plan{}, err
	}
	defer conn.Close()
	plan, err := compare(ctx, cfg, conn)
	if err != nil {
		return plan, err
	}
	return plan, Of(cfg).Declare(conn)
}

func compare(ctx context.Context, cfg *config.Config, conn *broker.Conn) (_ Plan, err error) {
	p := planner{Topology: Of(cfg), Plan: Plan{Differences: []Difference{}, Unknown: []string{}}, conn: conn, missing: map[Destination]bool{}}
	if p.Passive {
		p.Queues = append(p.Queues, onDemand(cfg)...)
	}
	if api := NewManagement(cfg.Broker); api != nil {
		if p.queues, err = api.queues(ctx); err != nil {
			return Plan{}, err
		}
		if p.exchanges, err = api.exchanges(ctx); err != nil {
			return Plan{}, err
		}
		if p.bindings, err = api.Bindings(ctx); err != nil {
			return Plan{}, err
		}
	}
	for _, e := range p.Exchanges {
		if err := p.settle("exchange", e.Name, e.Foreign, p.compareExchange(e)); err != nil {
			return Plan{}, err
		}
	}
	for _, q := range p.Queues {
		if err := p.settle("queue", q.Name, q.Foreign, p.compareQueue(q)); err != nil {
			return Plan{}, err
		}
	}
	for _, q := range p.Queues {
		p.compareBindings(q)
	}
	return p.Plan, nil
}

// settle notes what a refusal says of a thing, and returns any other error.
func (p *planner) settle(kind, name string, foreign bool, err error) error {
	switch {
	case broker.IsNotFound(err):
		p.missing[Destination{kind, name}] = true
		p.add(Difference{State: Missing, Kind: kind, Name: name, Remedy: p.whoDeclares(foreign)})
	case broker.IsForbidden(err):
		p.unknown("the types and arguments of what this user may not configure; set broker.management-url to compare them")
	case err != nil:
		return fmt.Errorf("%s %q: %w", kind, name, err)
	}
	return nil
}

func (p *planner) add(d Difference) {
	p.Differences = append(p.Differences, d)
}

func (p *planner) unknown(what string) {
	if !slices.Contains(p.Unknown, what) {
		p.Unknown = append(p.Unknown, what)
	}
}

// errNotListed stands for the broker's answer where only its HTTP API could be asked.
func errNotListed() error { return &broker.RefusedError{Code: 404} }

func (p *planner) compareExchange(e Exchange) error {
	err := p.conn.FindExchange(e.Name)
	if err == nil && !e.Foreign && !e.AnyKind {
		err = e.declare(p.conn)
	}
	m, differs := mismatchIn(err)
	if broker.IsForbidden(err) && p.exchanges != nil {
		i := slices.IndexFunc(p.exchanges, func(listed ExchangeDefinition) bool { return listed.Name == e.Name })
		if i < 0 {
			return errNotListed()
		}
		m, err = Mismatch{Name: "type", Broker: quoted(p.exchanges[i].Type), File: quoted(e.Kind)}, nil
		differs = !e.AnyKind && m.Broker != m.File
	}
	if !differs {
		return err
	}
	p.add(Difference{State: Differs, Kind: "exchange", Name: e.Name, Mismatches: []Mismatch{m}, Remedy: exchangeRemedy})
	return nil
}

func (p *planner) compareQueue(q Queue) error {
	if q.Entry != "" && beingMigrated(p.conn, q.Name) {
		p.add(Difference{State: Migrating, Kind: "queue", Name: q.Name, Remedy: fmt.Sprintf("if `%s` is not running, run it again", q.MigrateCommand())})
		return nil
	}
	var mismatches []Mismatch
	_, err := p.conn.QueueState(q.Name)
	if err == nil && !q.Foreign {
		mismatches, _, err = CompareQueue(p.conn, q)
	}
	if broker.IsForbidden(err) && p.queues != nil {
		listed, exists := p.queues[q.Name]
		if !exists {
			return errNotListed()
		}
		mismatches, err = listed.mismatches(q), nil
	}
	if len(mismatches) > 0 && !q.Foreign {
		p.add(Difference{State: Differs, Kind: "queue", Name: q.Name, Mismatches: mismatches, Remedy: q.remedy(mismatches[0])})
	}
	return err
}

func (l ListedQueue) mismatches(q Queue) (all []Mismatch) {
	actual := overlay(tableOf(l.Arguments), config.Arguments{ArgType: l.Type})
	if q.Arguments[ArgType] == nil {
		delete(actual, ArgType) // the file leaves it to the vhost
	}
	names := maps.Clone(actual)
	maps.Copy(names, q.Arguments)
	for _, name := range slices.Sorted(maps.Keys(names)) {
		if m := (Mismatch{Name: name, Broker: quoted(actual[name]), File: quoted(q.Arguments[name])}); m.Broker != m.File && strings.HasPrefix(name, "x-") {
			all = append(all, m)
		}
	}
	if !l.Durable {
		all = append(all, Mismatch{Name: "durable", Broker: quoted(false), File: quoted(true)})
	}
	return all
}

func quoted(value any) string {
	if value == nil {
		return absent
	}
	return "'" + broker.Text(value) + "'"
}

func (p *planner) compareBindings(q Queue) {
	if slices.ContainsFunc(p.Differences, func(d Difference) bool { return d.State == Migrating && d.Name == q.Name }) {
		return
	}
	to := Destination{"queue", q.Name}
	actual := p.bindings[to]
	for _, b := range p.Bindings {
		switch {
		case b.Queue != q.Name || len(BindingsWithout([]broker.Binding{b.Binding}, actual)) == 0:
		case p.bindings != nil || p.missing[to] || p.missing[Destination{"exchange", b.Exchange}]:
			p.add(Difference{State: Missing, Kind: "binding", Name: DescribeBinding(b.Binding), Remedy: p.whoDeclares(b.Foreign)})
		}
	}
	if p.bindings == nil && !p.missing[to] {
		p.unknown("missing and stale bindings, since AMQP cannot list any; set broker.management-url to compare them")
	}
	if !q.Foreign {
		for _, b := range BindingsWithout(actual, p.BindingsOf(q.Name)) {
			p.add(Difference{State: Stale, Kind: "binding", Name: DescribeBinding(b), Remedy: "kzhost never unbinds, so list it under bind, or remove it from the broker"})
		}
	}
}
