package consumer

import (
	"context"
	"errors"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/semconv/v1.45.0/messagingconv"

	"github.com/kzhost/kzhost/internal/message"
)

// Activity is the work of one consumer since it was made.
type Activity struct {
	Queue        string           `json:"queue"`
	Paused       bool             `json:"paused"`  // by an operator
	Standby      bool             `json:"standby"` // the queue is ordered, and another host serves it
	Received     int64            `json:"received"`
	Done         int64            `json:"done"`
	Duplicates   int64            `json:"duplicates"`
	Parked       int64            `json:"parked"`
	DeadLettered int64            `json:"deadLettered"`
	Targets      []TargetActivity `json:"targets"`
}

// TargetActivity is the work of one handler.
type TargetActivity struct {
	Match    string    `json:"match"`
	Kind     string    `json:"kind"`  // webhook or wasm
	Calls    int64     `json:"calls"` // with any outcome
	Failures int64     `json:"failures"`
	PausedAt time.Time `json:"pausedAt,omitzero"` // while it is down, and probed
	Cause    string    `json:"cause,omitempty"`   // of that pause
}

// Activity returns what the consumer has done, and is doing.
func (c *Consumer) Activity() Activity {
	results := &c.instruments.results
	a := Activity{
		Queue: c.Queue.Name, Paused: c.operatorPause.isOn(), Standby: c.order.standingBy(),
		Received: c.instruments.consumed.Load(), Done: results[done].Load(), Duplicates: results[duplicate].Load(),
		Parked: results[parked].Load(), DeadLettered: results[deadLettered].Load(),
	}
	for _, r := range c.routes {
		t := TargetActivity{Match: r.Settings.Label(), Kind: "webhook"}
		if r.Settings.Wasm != nil {
			t.Kind = "wasm"
		}
		for kind := range outcomeKinds {
			calls := r.calls[kind].Load()
			if t.Calls += calls; kind != message.Done {
				t.Failures += calls
			}
		}
		state := r.throttle.State()
		t.PausedAt, t.Cause = state.PausedAt, state.Cause
		a.Targets = append(a.Targets, t)
	}
	return a
}

// observe reports the same counts as metrics, until it is unregistered.
func (c *Consumer) observe() (metric.Registration, error) {
	m, in := c.Meter, c.instruments
	consumed, err1 := messagingconv.NewClientConsumedMessagesObservable(m)
	results, err2 := m.Int64ObservableCounter("kzhost.messages", metric.WithDescription("Deliveries acked, by the reason."))
	calls, err3 := m.Int64ObservableCounter("kzhost.calls", metric.WithDescription("Calls of the handler, by outcome."))
	withoutID, err4 := m.Int64ObservableCounter("kzhost.messages.without_id", metric.WithDescription("Deliveries that have no id, and so no dedup."))
	targetPaused, err5 := m.Int64ObservableGauge("kzhost.target.paused", metric.WithDescription("1 while the handler is paused and probed."))
	queuePaused, err6 := m.Int64ObservableGauge("kzhost.queue.paused", metric.WithDescription("1 while an operator has paused the queue on this host."))
	share, err7 := m.Float64ObservableGauge("kzhost.target.failure_share", metric.WithDescription("The share of the handler's latest calls that failed, from 0 to 1."))
	limit, err8 := m.Int64ObservableGauge("kzhost.target.concurrency_limit", metric.WithDescription("Calls at once that the handler is allowed at present."))
	if err := errors.Join(err1, err2, err3, err4, err5, err6, err7, err8); err != nil {
		return nil, err
	}
	queue := attribute.String("queue", c.Queue.Name)
	return m.RegisterCallback(func(_ context.Context, o metric.Observer) error {
		o.ObserveInt64(consumed.Inst(), in.consumed.Load(), metric.WithAttributes(processAttributes(c.Queue.Name)...))
		o.ObserveInt64(withoutID, in.withoutID.Load(), metric.WithAttributes(queue))
		o.ObserveInt64(queuePaused, gauge(c.operatorPause.isOn()), metric.WithAttributes(queue))
		for r, name := range [...]string{done: "done", duplicate: "duplicate", parked: "parked", deadLettered: "dead-lettered"} {
			o.ObserveInt64(results, in.results[r].Load(), metric.WithAttributes(queue, attribute.String("result", name)))
		}
		for _, r := range c.routes {
			route := attribute.String("route", r.Settings.Label())
			for kind := range outcomeKinds {
				o.ObserveInt64(calls, r.calls[kind].Load(), metric.WithAttributes(queue, route, attribute.String("outcome", kind.String())))
			}
			state, handler := r.throttle.State(), metric.WithAttributes(queue, route)
			o.ObserveInt64(targetPaused, gauge(!state.PausedAt.IsZero()), handler)
			o.ObserveFloat64(share, state.FailureShare, handler)
			o.ObserveInt64(limit, int64(state.Limit), handler)
		}
		return nil
	}, consumed.Inst(), results, calls, withoutID, targetPaused, queuePaused, share, limit)
}

func gauge(on bool) int64 {
	if on {
		return 1
	}
	return 0
}
