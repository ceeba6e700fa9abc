package test

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"go.yaml.in/yaml/v3"

	"github.com/kzhost/kzhost/internal/message"
)

type set map[string]bool

func (s set) add(ids ...string) {
	for _, id := range ids {
		s[id] = true
	}
}

// span is a stretch of time. It has not ended while to is zero.
type span struct{ from, to time.Time }

func (s span) overlaps(other span) bool {
	return (s.to.IsZero() || other.from.Before(s.to)) && (other.to.IsZero() || s.from.Before(other.to))
}

// history is all that is known of one queue at the end of a test.
type history struct {
	committed, rolledBack set
	pending               set                  // still unpublished in the outbox
	dead                  set                  // found in the DLQ
	done                  map[string]time.Time // from processed_messages
	webhook               bool                 // false for a plugin or another server, whose calls cannot be seen
	calls                 []call               // in the order of their arrival
	interruptions         map[string][]span    // by host
}

// audit stops the hosts and checks the promises that hold in every test.
func (w *world) audit() {
	t := w.t
	if t.Failed() {
		return // what follows from a failure would only bury it
	}
	consumed := slices.DeleteFunc(slices.Clone(w.queues), func(q queueSettings) bool {
		return q.Webhook.IsZero() && q.Wasm.IsZero() && q.Routes.IsZero()
	})
	running := slices.DeleteFunc(slices.Clone(w.hosts), func(h *host) bool { return !h.running() })
	if len(running) > 0 {
		poll(patience, func() bool {
			return !slices.ContainsFunc(consumed, func(q queueSettings) bool { return len(w.history(q).lost()) > 0 })
		})
	}
	for _, h := range running {
		h.stop()
	}
	for _, q := range consumed {
		if broken := w.history(q).brokenPromises(); len(broken) > 0 {
			t.Errorf("the audit of %s found %d faults, among them:", q.Name, len(broken))
			for _, fault := range broken[:min(len(broken), 10)] {
				t.Error(fault)
			}
		}
		if n := w.depth(q.Name + ".dlq"); n > 0 {
			letter := w.takeDeadLetters(q.Name, 1)[0]
			t.Errorf("%s has %d unexpected dead letters; the first is %q: %.500v", q.Name, n, letter.MessageId, letter.Headers)
		}
	}
}

func (q queueSettings) callsOurWebhook() bool {
	isOurs := func(n *yaml.Node) bool { return strings.Contains(n.Value, "${WEBHOOK_URL}") }
	return isOurs(&q.Webhook) || slices.ContainsFunc(q.Webhook.Content, isOurs)
}

func (w *world) history(q queueSettings) history {
	h := history{
		committed: set{}, pending: set{}, dead: w.dead[q.Name], done: map[string]time.Time{},
		webhook: q.callsOurWebhook(), interruptions: map[string][]span{},
		calls: slices.DeleteFunc(w.hook.calls(), func(c call) bool { return c.queue != q.Name || c.id == "" }),
	}
	for _, host := range w.hosts {
		h.interruptions[host.name] = host.interruptions
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	h.rolledBack = maps.Clone(w.rolledBack)
	for id, key := range w.committed {
		if slices.ContainsFunc(q.Bind, func(pattern string) bool { return message.MatchTopic(pattern, key) }) {
			h.committed.add(id)
		}
	}
	if len(w.committed) == 0 {
		return h // nothing was sent, and the tables may not exist
	}
	h.pending.add(w.column(`SELECT message_id::text FROM outbox WHERE published_at IS NULL`)...)
	if w.count(`SELECT count(to_regclass('processed_messages'))`) == 0 {
		return h // another store is in use
	}
	var id string
	var at time.Time
	rows, _ := w.db.Query(context.Background(), `SELECT message_id, processed_at FROM processed_messages WHERE consumer = $1`, q.Name)
	_, err := pgx.ForEachRow(rows, []any{&id, &at}, func() error { h.done[id] = at; return nil })
	must(w.t, err)
	return h
}

func (h history) brokenPromises() []string {
	return slices.Concat(h.lost(), h.invented(), h.doubled())
}

// lost finds committed events that are neither handled nor dead-lettered.
func (h history) lost() (faults []string) {
	handled := set{}
	for _, c := range h.calls {
		handled[c.id] = handled[c.id] || c.succeeded()
	}
	for id := range h.committed {
		_, done := h.done[id]
		switch {
		case h.webhook && done && !handled[id]:
			faults = append(faults, fmt.Sprintf("%q is recorded as done, but no call for it succeeded", id))
		case done || handled[id] || h.dead[id]:
		case h.pending[id]:
			faults = append(faults, fmt.Sprintf("%q was never published", id))
		default:
			faults = append(faults, fmt.Sprintf("%q is lost: not handled, not dead-lettered, not pending", id))
		}
	}
	return faults
}

// invented finds events that were rolled back and still appeared.
func (h history) invented() (faults []string) {
	called := set{}
	for _, c := range h.calls {
		called.add(c.id)
	}
	for id := range h.rolledBack {
		if _, done := h.done[id]; done || called[id] || h.dead[id] {
			faults = append(faults, fmt.Sprintf("%q was rolled back, but appeared", id))
		}
	}
	return faults
}

// doubled finds calls that ran beside another for their id, or after it was handled.
func (h history) doubled() (faults []string) {
	previous := map[string]call{}
	for _, c := range h.calls {
		before, repeated := previous[c.id]
		previous[c.id] = c
		doneAt, done := h.done[c.id]
		var fault string
		switch {
		case repeated && (span{before.began, before.ended}).overlaps(span{c.began, c.ended}):
			fault = "while a call from " + before.host + " was open"
		case done && doneAt.Before(c.began):
			fault = "after its completion at " + doneAt.Format(time.StampMilli)
		case before.succeeded() && !slices.ContainsFunc(h.interruptions[before.host], span{before.began, c.began}.overlaps):
			fault = "after a 2xx to " + before.host + ", which was neither killed nor frozen"
		default:
			continue
		}
		faults = append(faults, fmt.Sprintf("%s called %q at %s, %s", c.host, c.id, c.began.Format(time.StampMilli), fault))
	}
	return faults
}
