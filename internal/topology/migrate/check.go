package migrate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/kzhost/kzhost/internal/broker"
	"github.com/kzhost/kzhost/internal/timing"
	"github.com/kzhost/kzhost/internal/topology"
)

const (
	// letGo is the time that the broker gets to notice that a client has ended.
	letGo = 3 * time.Second
	// statisticsLag is the time that the management plugin's counts get to catch up.
	statisticsLag = 12 * time.Second
	// countAge is how old a quorum queue's count can be: it is taken every 5 s, by default.
	countAge = 6 * time.Second

	argMaxLength = "x-max-length"
	argMaxBytes  = "x-max-length-bytes"
)

// check reports whether the queue needs migrating, and refuses what would not be
// safe. It leaves the broker as it was.
func (m *migration) check(ctx context.Context) (needed bool, err error) {
	if err := m.look(); err != nil {
		return false, err
	}
	if begun, err := topology.FindMigration(m.conn, m.queue.Name); err != nil || !m.differs && !begun {
		return false, err
	}
	if m.api == nil && !m.TrustFile {
		return false, errors.New("a binding that the file does not list would be lost, and only the management plugin shows them; " +
			"set broker.management-url, or add --trust-file if the file lists them all")
	}
	if err := m.findBindings(ctx); err != nil || !m.differs {
		return true, err
	}
	state, err := m.conn.VerifiedState(m.queue.Name)
	if err != nil {
		return false, err
	}
	if err := checkShape(m.queue, m.actual, state.Messages); err != nil {
		return false, err
	}
	if err := m.checkPolicy(ctx, m.queue.Name, m.queue.Arguments); err != nil {
		return false, err
	}
	if err := m.rehearse(); err != nil {
		return false, err
	}
	return true, m.requireUnused(ctx)
}

// checkShape refuses a change of arguments that could not keep every message.
func checkShape(q topology.Queue, actual broker.Table, depth int) error {
	limit, limited := q.Arguments[argMaxLength].(int64)
	dropsOldest := q.Arguments[topology.ArgOverflow] != topology.RejectPublish
	switch {
	case actual[topology.ArgType] == "stream", q.Arguments[topology.ArgType] == "stream":
		return errors.New("a stream cannot be migrated; give the queue another name in the file")
	case len(detourOf(q.Name).arrivals) > broker.MaxName:
		return errors.New("its name is too long to make the names of a detour from; give it another name in the file")
	case limited && int64(depth) > limit:
		return fmt.Errorf("it holds %d messages, and the file limits it to %d; let its consumers work it down, or raise %s", depth, limit, argMaxLength)
	case q.Arguments[argMaxBytes] != nil && dropsOldest:
		return fmt.Errorf("with %s the new queue could drop messages unseen; add %s: reject-publish, or set the limit by a policy afterwards", argMaxBytes, topology.ArgOverflow)
	}
	return nil
}

// rehearse finds arguments that the broker rejects while the old queue still exists.
func (m *migration) rehearse() error {
	if _, err := m.conn.DeleteQueue(m.detour.trial, false); err != nil { // one that a killed run left
		return err
	}
	if err := m.conn.DeclareQueue(m.detour.trial, m.queue.Arguments); err != nil {
		return fmt.Errorf("declare a queue with its new arguments: %w", err)
	}
	_, err := m.conn.DeleteQueue(m.detour.trial, false)
	return err
}

// findBindings adds to the file's bindings those of the queue, and those that an
// earlier run has moved to the detour.
func (m *migration) findBindings(ctx context.Context) error {
	var found []broker.Binding
	if m.api != nil {
		all, err := m.api.Bindings(ctx)
		if err != nil {
			return err
		}
		for _, to := range []topology.Destination{{Kind: "queue", Name: m.queue.Name}, {Kind: "exchange", Name: m.detour.fork}} {
			for _, b := range all[to] {
				if b.Queue = m.queue.Name; b.Exchange != m.detour.fork && b.Exchange != m.detour.inlet {
					found = append(found, b)
				}
			}
		}
	}
	m.bindings = topology.BindingsWithout(append(found, m.listed...), nil)
	return nil
}

// requireUnused refuses while a client may hold messages, which would be deleted
// with the queue. For a DLQ, the hosts of its work queue count too: they rebind it.
func (m *migration) requireUnused(ctx context.Context) error {
	for _, name := range []string{m.queue.Name, m.entry.Name} {
		err := insist(ctx, letGo, func() error {
			state, err := m.conn.QueueState(name)
			if state.Consumers > 0 {
				return refusal(fmt.Sprintf("%q has consumers (%d); stop them, and wait until they have exited; publishers may go on", name, state.Consumers))
			}
			return err
		})
		if err != nil && !broker.IsNotFound(err) {
			return err
		}
	}
	if m.unconsumedSince.IsZero() {
		m.unconsumedSince = time.Now()
	}
	if m.api == nil {
		return nil
	}
	return insist(ctx, statisticsLag, func() error {
		q, err := m.api.Queue(ctx, m.queue.Name)
		switch {
		case err != nil:
			return err
		case q.Unacked == nil:
			return refusal("broker.management-url does not say how many of its messages are unacked, and those would be deleted with it; check that its node is up")
		case *q.Unacked > 0:
			return refusal(fmt.Sprintf("a client holds messages of it unacked (%d); wait until that client has exited", *q.Unacked))
		}
		return nil
	})
}

// awaitFreshCount waits until the count of unacked messages is newer than the last consumer.
// A host that is stopping is no consumer any more, but still holds what it was sent.
func (m *migration) awaitFreshCount(ctx context.Context) error {
	if m.api != nil && !m.isClassic() {
		timing.Sleep(ctx, countAge-time.Since(m.unconsumedSince))
	}
	return ctx.Err()
}

// requireUnbound refuses while an exchange can still route to the queue.
func (m *migration) requireUnbound(ctx context.Context) error {
	if m.api == nil {
		return nil
	}
	all, err := m.api.Bindings(ctx)
	if left := all[topology.Destination{Kind: "queue", Name: m.queue.Name}]; len(left) > 0 {
		return refusal("its binding " + topology.DescribeBinding(left[0]) + " was made again or could not be removed; stop what declares it, or remove it by hand")
	}
	return err
}

// insist repeats try while it finds the queue in use, for as long as patience lasts.
func insist(ctx context.Context, patience time.Duration, try func() error) error {
	for deadline := time.Now().Add(patience); ; {
		err := try()
		if !isRefusal(err) && !errors.Is(err, broker.ErrBeingRead) || time.Now().After(deadline) {
			return err
		}
		if !timing.Sleep(ctx, 250*time.Millisecond) {
			return ctx.Err()
		}
	}
}

// checkPolicy refuses a policy under which a queue with those arguments would drop messages when full.
func (m *migration) checkPolicy(ctx context.Context, queue string, arguments broker.Table) error {
	policy, err := m.api.PolicyOf(ctx, queue)
	if dropsWhenFull(policy, arguments) {
		return refusal(fmt.Sprintf("under its policy, %q drops messages when it is full; give the policy overflow: %s, or lift the limit until the migration is over",
			queue, topology.RejectPublish))
	}
	return err
}

// checkDetourPolicies refuses a policy that would shorten or expire the queues that hold the messages.
func (m *migration) checkDetourPolicies(ctx context.Context) error {
	for _, queue := range []string{m.detour.backlog, m.detour.arrivals} {
		policy, err := m.api.PolicyOf(ctx, queue)
		if err != nil {
			return err
		}
		for _, setting := range []string{"message-ttl", "expires", "max-length", "max-length-bytes"} {
			if policy[setting] != nil {
				return refusal(fmt.Sprintf("a policy sets %s on %q, where its messages would wait; keep that name out of the policy's pattern", setting, queue))
			}
		}
	}
	return nil
}

// dropsWhenFull leaves out x-max-length, which refillFrom keeps to. Where a policy and
// an argument disagree on overflow, brokers differ in which wins, so that counts as dropping.
func dropsWhenFull(policy map[string]any, arguments broker.Table) bool {
	byPolicy, byArgument := broker.Text(policy["overflow"]), broker.Text(arguments[topology.ArgOverflow])
	rejects := cmp.Or(byPolicy, byArgument) == topology.RejectPublish && cmp.Or(byArgument, byPolicy) == topology.RejectPublish
	limited := policy["max-length"] != nil || policy["max-length-bytes"] != nil || byPolicy != "" && arguments[argMaxBytes] != nil
	return limited && !rejects
}

// refusal says why the old queue must not be deleted, and what to do about it.
type refusal string

func (r refusal) Error() string { return string(r) }

// isRefusal reports whether err is a reason to leave the old queue, and not a failure on the way.
func isRefusal(err error) bool {
	_, refused := errors.AsType[refusal](err)
	_, unlisted := errors.AsType[topology.UnlistedError](err)
	return refused || unlisted
}
