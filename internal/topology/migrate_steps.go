package topology

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/kzhost/kzhost/internal/broker"
	"github.com/kzhost/kzhost/internal/config"
	"github.com/kzhost/kzhost/internal/deadletter"
	"github.com/kzhost/kzhost/internal/message"
	"github.com/kzhost/kzhost/internal/timing"
)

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
	return detour{name("fork"), name("bypass"), deadletter.InletPrefix + queue, name("backlog"), name("arrivals"), name("trial")}
}

// findMigration reports whether a migration of the queue has begun and not finished.
func findMigration(conn *broker.Conn, queue string) (bool, error) {
	backlog := detourOf(queue).backlog
	if len(backlog) > broker.MaxName {
		return false, nil
	}
	_, err := conn.QueueState(backlog)
	if broker.IsNotFound(err) {
		return false, nil
	}
	return err == nil, err
}

// beingMigrated is findMigration for a host or a plan, whose user may not be allowed to look.
// If such a host binds the queue again, the migration notices that and refuses.
func beingMigrated(conn *broker.Conn, queue string) bool {
	begun, _ := findMigration(conn, queue)
	return begun
}

func (m *migration) buildDetour() error {
	d := m.detour
	holding := func(more config.Arguments) broker.Table {
		return overlay(broker.Table{argType: config.Quorum, argOverflow: rejectPublish, argDeliveryLimit: int64(noDeliveryLimit)}, more)
	}
	if err := m.conn.DeclareQueue(d.backlog, holding(nil)); err != nil {
		return err
	}
	return errors.Join(
		// A message that expires among the arrivals must still reach the queue, whose rule for it may be a delay.
		m.conn.DeclareQueue(d.arrivals, holding(config.Arguments{argDeadLetterExchange: "", argDeadLetterKey: d.backlog, argDeadLetterStrategy: "at-least-once"})),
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

// divert sends all that is published from now on to the arrivals. Its pauses also
// let the new quorum queues age: one that is killed when just made comes back empty.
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
			return fmt.Errorf("the binding %s: %w", describe(b), err)
		}
	}
	return settle(ctx)
}

func settle(ctx context.Context) error {
	timing.Sleep(ctx, settleTime)
	return ctx.Err()
}

// drain moves the queue's messages to the backlog, and its parked ones too, which
// would otherwise come back as it is deleted. They park again if they are early.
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
	for _, wait := range WaitQueues(m.entry) {
		if err := m.move(ctx, wait.Name, m.aside); err != nil && !broker.IsNotFound(err) {
			return err
		}
	}
	return nil
}

func (m *migration) isDLQ() bool { return m.queue.Name != m.entry.Name }

// isClassic reports whether the old queue is known to be a classic one.
func (m *migration) isClassic() bool {
	return m.actual[argType] == config.Classic || m.actual[argType] == nil && m.queue.Arguments[argType] != nil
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

// move moves at least what a queue holds now. A slow broker can pause its deliveries
// or count 0, so neither ends it.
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
