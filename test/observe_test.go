package test

import (
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

const mebibyte = 1 << 20

// logEntry is a line of a host's log.
type logEntry struct {
	Msg, Reason string
	ID          string `json:"message_id"`
}

// logged returns the lines whose message begins with prefix.
func (h *host) logged(prefix string) []logEntry {
	var entries []logEntry
	for line := range strings.Lines(h.log.String()) {
		var entry logEntry
		if json.Unmarshal([]byte(line), &entry) == nil && strings.HasPrefix(entry.Msg, prefix) {
			entries = append(entries, entry)
		}
	}
	return entries
}

func (h *host) paused() bool {
	h.w.t.Helper()
	return h.metric("kzhost_target_paused") > 0
}

// awaitWithinMemory is awaitProgress, during which the host must stay under limit bytes.
func (h *host) awaitWithinMemory(limit int, what string, left func() int) {
	t := h.w.t
	t.Helper()
	peak := 0
	awaitProgress(t, what, func() int {
		n := left()
		peak = max(peak, h.metric("process_resident_memory_bytes"))
		if peak == 0 || peak > limit {
			t.Fatalf("%s has %d MiB in memory; the limit is %d MiB", h.name, peak/mebibyte, limit/mebibyte)
		}
		return n
	})
	t.Logf("memory until %s: %d MiB at most", what, peak/mebibyte)
}

// declareQueue declares a durable queue as another service would, bound to those keys.
func (w *world) declareQueue(name string, arguments amqp.Table, keys ...string) {
	w.t.Helper()
	must(w.t, w.withChannel(func(ch *amqp.Channel) error {
		err := ch.ExchangeDeclare(eventsExchange, amqp.ExchangeTopic, true, false, false, false, nil)
		if err == nil {
			_, err = ch.QueueDeclare(name, true, false, false, false, arguments)
		}
		for _, key := range keys {
			err = errors.Join(err, ch.QueueBind(name, key, eventsExchange, false, nil))
		}
		return err
	}))
}

// takeMessages waits for n messages in a queue that no host consumes, and removes them.
func (w *world) takeMessages(queue string, n int) []amqp.Delivery {
	w.t.Helper()
	var taken []amqp.Delivery
	awaitProgress(w.t, "the messages of "+queue+" arrive", func() int { return n - w.depth(queue) })
	must(w.t, w.withChannel(func(ch *amqp.Channel) error {
		for range n {
			m, ok, err := ch.Get(queue, true)
			if !ok {
				return errors.Join(errors.New("a message has vanished"), err)
			}
			taken = append(taken, m)
		}
		return nil
	}))
	return taken
}

// wantHeaders checks some of a message's headers, each of which must be a string.
func (w *world) wantHeaders(m amqp.Delivery, want map[string]string) {
	w.t.Helper()
	for name, value := range want {
		if got := m.Headers[name]; got != value {
			w.t.Errorf("%q has %s: %#.200v, want %.200q", m.MessageId, name, got, value)
		}
	}
}

// wantRequestHeaders checks some of a call's headers. An empty value means an absent one.
func (w *world) wantRequestHeaders(c call, want map[string]string) {
	w.t.Helper()
	for name, value := range want {
		if got := strings.Join(c.header.Values(name), ", "); got != value {
			w.t.Errorf("the call for %q has %s: %.200q, want %.200q", c.id, name, got, value)
		}
	}
}

// wantReason checks that a dead letter's reason holds each part.
func (w *world) wantReason(letter amqp.Delivery, parts ...string) {
	w.t.Helper()
	reason, _ := letter.Headers["x-exception-message"].(string)
	if slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(reason, part) }) {
		w.t.Errorf("%q died of %.300q, want %q", letter.MessageId, reason, parts)
	}
}

// wantSchedule checks an id's calls: numbered from 1, with those waits between
// them, none shorter and none longer by more than slack.
func (w *world) wantSchedule(id string, slack time.Duration, waits ...time.Duration) {
	w.t.Helper()
	calls := slices.DeleteFunc(w.hook.callsFor(id), func(c call) bool { return c.queue != ordersQueue })
	if len(calls) != len(waits)+1 {
		w.t.Fatalf("%q had %d calls, want %d", id, len(calls), len(waits)+1)
	}
	for i, wait := range waits {
		waited := calls[i+1].began.Sub(calls[i].ended)
		w.t.Logf("waited %v for %v", waited.Round(time.Millisecond), wait)
		if waited < wait || waited > wait+slack || calls[i+1].attempt != i+2 {
			w.t.Errorf("call %d was attempt %d and came after %v, want %v", i+2, calls[i+1].attempt, waited, wait)
		}
	}
}
