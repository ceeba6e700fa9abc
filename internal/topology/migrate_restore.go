package topology

import (
	"context"
	"errors"
	"fmt"

	"github.com/kzhost/kzhost/internal/broker"
)

// restore gives the queue its messages and its bindings, and takes down the detour.
func (m *migration) restore(ctx context.Context) error {
	m.begin("moving its messages back")
	if err := m.conn.Bind(m.inletToQueue()); err != nil {
		return err
	}
	// Twice, for a new quorum queue to age before it holds the only copy of anything.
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
