// Package migrate gives a queue other arguments, which RabbitMQ allows only by deleting the
// queue and declaring it again. Publishers go on meanwhile. A message leaves a queue only once
// the broker has confirmed its copy in another, and all state is on the broker, so a second
// run finishes one that was stopped.
//
// This file is one migration, in order: build a detour, divert publishers to it, drain the
// queue into it, replace the queue, and restore its messages and bindings.
package migrate

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/kzhost/kzhost/internal/broker"
	"github.com/kzhost/kzhost/internal/config"
	"github.com/kzhost/kzhost/internal/deadletter"
	"github.com/kzhost/kzhost/internal/message"
	"github.com/kzhost/kzhost/internal/timing"
	"github.com/kzhost/kzhost/internal/topology"
)

// Options holds what the operator vouches for, since the broker cannot tell.
type Options struct {
	// TrustFile says that the file lists every binding, and that no client holds a message unacked.
	TrustFile bool
	// DirectPublishersStopped says that nothing publishes to the queue through the default exchange.
	DirectPublishersStopped bool
	// Limits, if set, is told what the migration cannot promise, before anything is changed.
	Limits func([]string)
	// Progress is called as each step begins, and as a step moves messages.
	Progress func(Progress)
}

// Progress is how far the migration of a queue has come.
type Progress struct {
	Queue, Step string
	Done, Total int // messages; 0 as a step begins
}

// Migrated is a queue that a migration has made as the file has it.
type Migrated struct {
	Queue    string   `json:"queue"`
	Messages int      `json:"messages"`         // that this run moved into it
	Unlisted []string `json:"unlistedBindings"` // kept, though the file does not list them
}

// Run redeclares a queue of the file and its DLQ, where they differ from it,
// and keeps their messages and bindings. It returns the queues that it changed.
func Run(ctx context.Context, cfg *config.Config, dialer *broker.Dialer, entry config.Queue, opts Options) ([]Migrated, error) {
	if !cfg.Broker.Declare {
		return nil, errors.New("broker.declare is false; to migrate, set KZHOST_BROKER_DECLARE=true and KZHOST_BROKER_URL to a user who may configure")
	}
	// The connections outlast ctx a little, so that an interrupt leaves no message both copied and unacked.
	life, end := timing.Linger(ctx, 10*time.Second)
	defer end()
	conn, err := dialer.Dial(life, "migrate")
	if err != nil {
		return nil, err
	}
	defer conn.Close()

	t := topology.Of(cfg)
	var pending []*migration
	for _, q := range t.Queues { // the DLQ comes first
		if q.Entry != entry.Name {
			continue
		}
		unlock, err := lock(ctx, conn, q.Name)
		if err != nil {
			return nil, err
		}
		defer unlock()
		if q.Foreign {
			continue
		}
		m := &migration{
			Options: opts, queue: q, entry: entry, detour: detourOf(q.Name), listed: t.BindingsOf(q.Name),
			conn: conn, api: topology.NewManagement(cfg.Broker),
			subscribe: func(queue string) (*broker.Subscription, error) { return dialer.SubscribeToMove(life, queue) },
		}
		if needed, err := m.check(ctx); err != nil {
			return nil, fmt.Errorf("queue %q: %w", q.Name, err)
		} else if needed {
			pending = append(pending, m)
		}
	}
	if len(pending) == 0 && !entry.Declare {
		return nil, fmt.Errorf("%s: queue %q has declare: false, so the file does not say how it should be; remove that to migrate it", entry.Origin, entry.Name)
	}
	if len(pending) > 0 && opts.Limits != nil {
		opts.Limits(limits(cfg.Broker.ManagementURL != ""))
	}
	if err := around(t, entry.Name, pending).Declare(conn); err != nil {
		return nil, err
	}
	done := []Migrated{}
	for _, m := range pending {
		if err := m.run(ctx); err != nil {
			return done, m.failure(err)
		}
		migrated := Migrated{Queue: m.queue.Name, Messages: m.refilled, Unlisted: []string{}}
		for _, b := range topology.BindingsWithout(m.bindings, m.listed) {
			migrated.Unlisted = append(migrated.Unlisted, topology.DescribeBinding(b))
		}
		done = append(done, migrated)
	}
	return done, nil
}

// around returns what an entry of the file needs beside the queues that are to be migrated.
func around(t topology.Topology, entry string, pending []*migration) (rest topology.Topology) {
	used := map[string]bool{}
	for _, q := range t.Queues {
		if q.Entry != entry {
			continue
		}
		migrates := slices.ContainsFunc(pending, func(m *migration) bool { return m.queue.Name == q.Name })
		if !migrates {
			rest.Queues = append(rest.Queues, q)
		}
		for _, b := range t.Bindings {
			if used[b.Exchange] = used[b.Exchange] || b.Queue == q.Name; b.Queue == q.Name && !migrates {
				rest.Bindings = append(rest.Bindings, b)
			}
		}
	}
	rest.Exchanges = slices.DeleteFunc(slices.Clone(t.Exchanges), func(e topology.Exchange) bool { return !used[e.Name] })
	return rest
}

func lock(ctx context.Context, conn *broker.Conn, queue string) (unlock func(), err error) {
	err = insist(ctx, letGo, func() (err error) {
		unlock, err = conn.Lock(queue)
		return err
	})
	if errors.Is(err, broker.ErrBeingRead) {
		err = errors.New("another migration or a `kzhost dlq` command is at work on it; try again when that has finished")
	}
	if err != nil {
		return nil, fmt.Errorf("queue %q: %w", queue, err)
	}
	return unlock, nil
}

// limits lists the ways to lose a message that no check can rule out.
func limits(management bool) []string {
	all := []string{
		"A publisher that uses the default exchange can go unnoticed, and what it sends as the queue is replaced is lost. Stop every such publisher.",
		fmt.Sprintf("A message that is already routed gets %s to arrive after each change of routing, and can be lost if it takes longer. "+
			"Do not migrate during a partition, a leader election, an alarm or an overload.", settleTime),
		"A message that arrives meanwhile with over 124 KiB of headers loses the largest of them.",
	}
	if !management {
		all = append(all, "Without broker.management-url no policy is seen: one with a length limit or a TTL can drop messages. "+
			"A binding that the file does not list is lost, and so is a message that a client holds unacked.")
	}
	return all
}

// migration is the state of one queue's migration.
type migration struct {
	Options
	queue  topology.Queue
	entry  config.Queue // the queue itself, or the one whose DLQ it is
	detour detour
	listed []broker.Binding

	conn      *broker.Conn
	api       *topology.Management // may be nil
	subscribe func(queue string) (*broker.Subscription, error)

	bindings []broker.Binding // those listed, and those found
	actual   broker.Table     // the arguments of the queue that now has the name; nil if there is none
	differs  bool
	step     string
	refilled int

	unconsumedSince time.Time // when the queue was first seen to have no consumer
}

func (m *migration) run(ctx context.Context) error {
	m.begin("setting up a detour")
	if err := m.buildDetour(); err != nil {
		return err
	}
	err := m.replace(ctx)
	if err != nil && !isRefusal(err) {
		return err
	}
	// After a refusal, the same steps put everything back in the old queue.
	if unfinished := m.restore(ctx); unfinished != nil {
		return fmt.Errorf("%v", errors.Join(err, unfinished)) //nolint:errorlint // it is no longer a refusal
	}
	return err
}

// replace leaves an empty queue as the file has it. A host with an older file may
// declare the old one again in the moment between, so it tries more than once.
func (m *migration) replace(ctx context.Context) error {
	for range 3 {
		if m.differs {
			for _, step := range []func(context.Context) error{m.divert, m.drain, m.deleteOld} {
				if err := step(ctx); err != nil {
					return err
				}
			}
		}
		err := m.conn.DeclareQueue(m.queue.Name, m.queue.Arguments)
		if err != nil && !topology.IsMismatch(err) {
			return err
		}
		if err := m.look(); err != nil || !m.differs {
			return err
		}
	}
	return refusal("something keeps declaring it with other arguments; stop that, such as a host with an older file")
}

// look sets actual and differs from the queue that the broker has now.
func (m *migration) look() error {
	m.actual, m.differs = nil, false
	if _, err := m.conn.QueueState(m.queue.Name); broker.IsNotFound(err) {
		return nil
	}
	mismatches, actual, err := topology.CompareQueue(m.conn, m.queue)
	if err == nil && actual == nil {
		last := mismatches[len(mismatches)-1]
		return fmt.Errorf("it exists with %s, which cannot be migrated; let its consumers empty it, delete it, and run `kzhost topology apply`", last)
	}
	m.actual, m.differs = actual, len(mismatches) > 0
	return err
}

func (m *migration) begin(step string) {
	m.step = step
	m.Progress(Progress{Queue: m.queue.Name, Step: step})
}

func (m *migration) failure(err error) error {
	if isRefusal(err) {
		return fmt.Errorf("queue %q is as it was, with its messages: %w", m.queue.Name, err)
	}
	return fmt.Errorf("queue %q: stopped while %s: %w\nits messages wait in it, in %q and in %q; run `%s` again to finish",
		m.queue.Name, m.step, err, m.detour.backlog, m.detour.arrivals, m.queue.MigrateCommand())
}

// settleTime is left after a change of routing, for messages that were routed
// before it to arrive. The broker has no way to ask for that.
const settleTime = time.Second

// detour names what stands in for a queue while it is replaced:
//
//	exchanges ─▶ fork ─▶ the queue ─▶ backlog
//	              └─▶ bypass ─▶ arrivals
//
// Bypass is the fork's alternate exchange. So the one binding from the fork to the
// queue sends each message to the queue or to arrivals, never to both or neither.
// Inlet leads only to the queue, so a message can go back with any routing key.
type detour struct {
	fork, bypass      string // exchanges; the bindings to the fork remember the queue's
	inlet             string // an exchange
	backlog, arrivals string // queues; backlog is made first and deleted last
	trial             string
}

// detourOf uses a prefix, so that policies for the queue's name do not apply.
func detourOf(queue string) detour {
	name := func(part string) string { return "kzhost." + part + "." + queue }
	return detour{name("fork"), name("bypass"), deadletter.InletPrefix + queue, topology.BacklogOf(queue), name("arrivals"), name("trial")}
}

func (m *migration) buildDetour() error {
	d := m.detour
	backlog := broker.Table{topology.ArgType: config.Quorum, topology.ArgOverflow: topology.RejectPublish, topology.ArgDeliveryLimit: int64(topology.NoDeliveryLimit)}
	if err := m.conn.DeclareQueue(d.backlog, backlog); err != nil {
		return err
	}
	// A message that expires among the arrivals must still reach the queue, which may use expiry as a delay.
	arrivals := broker.Table{topology.ArgDeadLetterExchange: "", topology.ArgDeadLetterKey: d.backlog, topology.ArgDeadLetterStrategy: "at-least-once"}
	maps.Copy(arrivals, backlog)
	return errors.Join(
		m.conn.DeclareQueue(d.arrivals, arrivals),
		m.conn.DeclareFanout(d.bypass, nil),
		m.conn.Bind(broker.Binding{Queue: d.arrivals, Exchange: d.bypass}),
		m.conn.DeclareFanout(d.fork, broker.Table{"alternate-exchange": d.bypass}),
		m.conn.DeclareExchange(d.inlet, "fanout"),
	)
}

func (m *migration) forkToQueue() broker.Binding {
	return broker.Binding{Queue: m.queue.Name, Exchange: m.detour.fork}
}

func (m *migration) inletToQueue() broker.Binding {
	return broker.Binding{Queue: m.queue.Name, Exchange: m.detour.inlet}
}

// divert sends all that is published from now on to the arrivals. It binds the fork beside the
// queue, removes the queue's own bindings, and last the one from the fork to the queue.
// The waits between those steps have a second use: a quorum queue whose broker is killed just
// after it was declared comes back empty, so the detour's must not hold messages at once.
func (m *migration) divert(ctx context.Context) error {
	m.begin("diverting publishers")
	if err := m.checkDetourPolicies(ctx); err != nil {
		return err
	}
	arrived, err := m.conn.VerifiedState(m.detour.arrivals)
	if err == nil && arrived.Messages == 0 { // or an earlier run has diverted them, and later messages would overtake
		err = m.conn.Bind(m.forkToQueue())
	}
	if err != nil {
		return err
	}
	if err := m.eachBinding(ctx, func(b broker.Binding) error { return m.conn.BindExchange(m.detour.fork, b) }); err != nil {
		return err
	}
	m.begin("unbinding the old queue")
	if err := m.eachBinding(ctx, m.conn.Unbind); err != nil {
		return err
	}
	if err := errors.Join(m.conn.Unbind(m.forkToQueue()), m.conn.Unbind(m.inletToQueue())); err != nil {
		return err
	}
	if err := m.requireUnbound(ctx); err != nil {
		return err
	}
	return settle(ctx)
}

// eachBinding changes every binding, and lets the change settle.
func (m *migration) eachBinding(ctx context.Context, change func(broker.Binding) error) error {
	for _, b := range m.bindings {
		if err := change(b); err != nil {
			return fmt.Errorf("the binding %s: %w", topology.DescribeBinding(b), err)
		}
	}
	return settle(ctx)
}

func settle(ctx context.Context) error {
	timing.Sleep(ctx, settleTime)
	return ctx.Err()
}

// drain moves the queue's messages to the backlog. It empties the wait queues too, or a retry
// could fall due while there is no queue to return to. A host parks it again if it is not yet due.
func (m *migration) drain(ctx context.Context) error {
	m.begin("moving its messages aside")
	direct := 0
	err := m.move(ctx, m.queue.Name, func(r *broker.Received) (*broker.Publishing, error) {
		if !m.isDLQ() && publishedDirectly(r) {
			direct++
		}
		return m.aside(r)
	})
	if err != nil {
		return err
	}
	if direct > 0 && !m.DirectPublishersStopped {
		return refusal(fmt.Sprintf("messages in it (%d) came through the default exchange, which cannot be diverted; "+
			"stop what publishes them, and add --direct-publishers-stopped", direct))
	}
	if m.isDLQ() {
		return nil
	}
	for _, wait := range topology.WaitQueues(m.entry) {
		if err := m.move(ctx, wait.Name, m.aside); err != nil && !broker.IsNotFound(err) {
			return err
		}
	}
	return nil
}

// deleteOld deletes the queue once it has stayed empty for a while.
func (m *migration) deleteOld(ctx context.Context) error {
	m.begin("replacing the queue")
	if err := m.awaitFreshCount(ctx); err != nil {
		return err
	}
	for {
		if err := settle(ctx); err != nil {
			return err
		}
		if err := errors.Join(m.requireUnused(ctx), m.requireUnbound(ctx)); err != nil {
			return err
		}
		empty, err := m.conn.Empty(m.queue.Name)
		if err != nil {
			return err
		} else if empty {
			break
		}
		strangers := false
		err = m.move(ctx, m.queue.Name, func(r *broker.Received) (*broker.Publishing, error) {
			strangers = strangers || r.Headers()[message.HeaderParked] == nil
			return m.aside(r)
		})
		if err != nil {
			return err
		} else if strangers {
			return refusal("messages keep reaching it, through the default exchange or a binding that the file does not list; " +
				"stop that publisher, or list the binding")
		}
	}
	lost, err := m.conn.DeleteQueue(m.queue.Name, m.isClassic())
	if _, refused := errors.AsType[*broker.RefusedError](err); refused {
		return refusal(fmt.Sprintf("it could not be deleted: %v", err))
	} else if lost > 0 {
		return fmt.Errorf("messages that were published straight to it at the moment of its deletion (%d) are lost", lost)
	}
	return err
}

// restore gives the queue its messages and its bindings, and takes down the detour.
func (m *migration) restore(ctx context.Context) error {
	m.begin("moving its messages back")
	if err := m.conn.Bind(m.inletToQueue()); err != nil {
		return err
	}
	// A new quorum queue can lose its messages in a crash (see divert), so wait before filling it.
	if err := errors.Join(settle(ctx), settle(ctx)); err != nil {
		return ctx.Err()
	}
	// A policy can be for one type of queue, so only now is the new queue's known.
	if err := m.checkPolicy(ctx, m.queue.Name, m.actual); err != nil {
		return err
	}
	if err := m.catchUp(ctx); err != nil {
		return err
	}
	m.begin("binding the queue")
	if err := m.conn.Bind(m.forkToQueue()); err != nil {
		return err
	}
	if err := m.refill(ctx); err != nil {
		return err
	}
	if err := m.eachBinding(ctx, m.conn.Bind); err != nil {
		return err
	}
	m.begin("removing the detour")
	if err := m.conn.DeleteExchange(m.detour.fork); err != nil {
		return err
	}
	for {
		if quiet, err := m.staysEmpty(ctx); err != nil {
			return err
		} else if quiet {
			break
		}
		if err := m.refill(ctx); err != nil {
			return err
		}
	}
	if err := errors.Join(m.conn.DeleteExchange(m.detour.bypass), m.conn.DeleteExchange(m.detour.inlet)); err != nil {
		return err
	}
	for _, name := range []string{m.detour.arrivals, m.detour.backlog} {
		if _, err := m.conn.DeleteQueue(name, false); err != nil {
			return err
		}
	}
	return nil
}

// catchUp refills the queue while publishers are still diverted. What arrives after
// that is overtaken, so a queue with order-by needs a moment in which nothing does.
func (m *migration) catchUp(ctx context.Context) error {
	if m.entry.OrderBy == nil || m.isDLQ() {
		return m.refill(ctx)
	}
	for range 5 {
		if err := m.refill(ctx); err != nil {
			return err
		}
		if quiet, err := m.staysEmpty(ctx); quiet || err != nil {
			return err
		}
	}
	return errors.New("it has order-by, and the order can be kept only if its publishers pause for a few seconds; pause them")
}

func (m *migration) staysEmpty(ctx context.Context) (bool, error) {
	if err := settle(ctx); err != nil {
		return false, err
	}
	if empty, err := m.conn.Empty(m.detour.arrivals); !empty {
		return false, err
	}
	return m.conn.Empty(m.detour.backlog)
}

// refill moves the backlog to the queue, and the arrivals only once that is empty.
// Arrivals that expire can keep it from ever being so; it then leaves the rest for the next call.
func (m *migration) refill(ctx context.Context) error {
	for range 5 {
		if err := m.refillFrom(ctx, m.detour.backlog); err != nil {
			return err
		}
		if empty, err := m.conn.Empty(m.detour.backlog); err != nil {
			return err
		} else if empty {
			return m.refillFrom(ctx, m.detour.arrivals)
		}
	}
	return nil
}

// refillFrom never fills the queue past a limit at which it would drop its oldest.
func (m *migration) refillFrom(ctx context.Context, from string) error {
	const advice = "raise its limit, in the file or in its policy"
	state, err := m.conn.VerifiedState(m.queue.Name)
	if err != nil {
		return err
	}
	limit, limited := m.actual[argMaxLength].(int64)
	err = m.move(ctx, from, func(r *broker.Received) (*broker.Publishing, error) {
		if state.Messages++; limited && int64(state.Messages) > limit {
			return nil, fmt.Errorf("it has no room for more than %d messages; %s", limit, advice)
		}
		m.refilled++
		return m.back(r), nil
	})
	if errors.Is(err, broker.ErrNacked) {
		return fmt.Errorf("%w; if it is full, %s", err, advice)
	}
	return err
}

// move moves at least what a queue holds now. A slow broker can stop delivering for a while, or
// report a count of 0, so move takes neither as proof that the queue is empty.
func (m *migration) move(ctx context.Context, from string, copyOf func(*broker.Received) (*broker.Publishing, error)) error {
	for done, total := 0, 0; total == 0 || done < total; {
		if empty, err := m.conn.Empty(from); empty || err != nil {
			return err
		}
		state, err := m.conn.QueueState(from)
		if err != nil {
			return err
		}
		if total == 0 && state.Messages > 0 {
			total = done + state.Messages
		}
		subscription, err := m.subscribe(from)
		if err != nil {
			return err
		}
		err = subscription.Move(ctx, m.conn, total-done, copyOf, func(n int) {
			done += n
			m.Progress(Progress{Queue: m.queue.Name, Step: m.step, Done: done, Total: max(done, total)})
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (m *migration) isDLQ() bool { return m.queue.Name != m.entry.Name }

// isClassic reports whether the old queue is known to be a classic one.
func (m *migration) isClassic() bool {
	return m.actual[topology.ArgType] == config.Classic || m.actual[topology.ArgType] == nil && m.queue.Arguments[topology.ArgType] != nil
}
