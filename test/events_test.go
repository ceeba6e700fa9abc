package test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

// insertEvents takes a routing key and an array of ids.
const insertEvents = `
	INSERT INTO outbox (routing_key, message_id, payload)
	SELECT $1, id, jsonb_build_object('order', id) FROM unnest($2::text[]) AS id`

// numbered returns the ids prefix-1 to prefix-n.
func numbered(prefix string, n int) []string {
	ids := make([]string, n)
	for i := range ids {
		ids[i] = fmt.Sprint(prefix, "-", i+1)
	}
	return ids
}

// expect tells the audit of committed events. Every queue that binds
// that key must account for them. insert and publish call it themselves.
func (w *world) expect(key string, ids ...string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, id := range ids {
		w.committed[id] = key
	}
}

// leavePending checks that the events are still unpublished in the outbox, and tells the audit that they stay so.
func (w *world) leavePending(ids ...string) {
	w.t.Helper()
	if n := w.count(`SELECT count(*) FROM outbox WHERE message_id = ANY($1) AND published_at IS NULL`, ids); n != len(ids) {
		w.t.Errorf("%d of %d rows are pending", n, len(ids))
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, id := range ids {
		delete(w.committed, id)
	}
}

// forbid tells the audit of events that were rolled back.
func (w *world) forbid(ids ...string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.rolledBack.add(ids...)
}

// insert commits an event for the orders queue under each id, and returns the ids.
func (w *world) insert(ids ...string) []string {
	w.t.Helper()
	return w.insertAs(orderPlaced, ids...)
}

func (w *world) insertAs(key string, ids ...string) []string {
	w.t.Helper()
	w.exec(insertEvents, key, ids)
	w.expect(key, ids...)
	return ids
}

// publish sends a message for the orders queue under each id, past the outbox, and returns the ids.
func (w *world) publish(ids ...string) []string {
	w.t.Helper()
	messages := make([]amqp.Publishing, len(ids))
	for i, id := range ids {
		messages[i] = amqp.Publishing{MessageId: id, ContentType: "application/json", Body: fmt.Appendf(nil, `{"order": %q}`, id)}
	}
	w.publishRaw(orderPlaced, messages...)
	return ids
}

// publishRaw sends persistent messages to the events exchange, and waits for their confirms.
func (w *world) publishRaw(key string, messages ...amqp.Publishing) {
	w.t.Helper()
	must(w.t, w.withChannel(func(ch *amqp.Channel) error { return publishConfirmed(ch, key, messages) }))
	for _, m := range messages {
		if m.MessageId != "" {
			w.expect(key, m.MessageId)
		}
	}
}

func publishConfirmed(ch *amqp.Channel, key string, messages []amqp.Publishing) error {
	if err := ch.Confirm(false); err != nil {
		return err
	}
	var confirms []*amqp.DeferredConfirmation
	for _, m := range messages {
		m.DeliveryMode = amqp.Persistent
		confirm, err := ch.PublishWithDeferredConfirm(eventsExchange, key, false, false, m)
		if err != nil {
			return err
		}
		confirms = append(confirms, confirm)
	}
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	for _, confirm := range confirms {
		if acked, err := confirm.WaitContext(ctx); !acked {
			return errors.Join(errors.New("the broker did not confirm a publish"), err)
		}
	}
	return nil
}

// withChannel lends a new channel in the world's vhost, reconnecting if the broker was away.
func (w *world) withChannel(use func(*amqp.Channel) error) error {
	if w.conn == nil || w.conn.IsClosed() {
		conn, err := amqp.Dial(w.brokerURL)
		if err != nil {
			return err
		}
		w.conn = conn
	}
	ch, err := w.conn.Channel()
	if err != nil {
		return err
	}
	defer ch.Close()
	return use(ch)
}

// inspect returns a queue's ready messages and consumers, and whether it exists.
func (w *world) inspect(queue string) (q amqp.Queue, exists bool) {
	w.t.Helper()
	err := w.withChannel(func(ch *amqp.Channel) (err error) {
		q, err = ch.QueueDeclarePassive(queue, true, false, false, false, nil)
		return err
	})
	if refusal, ok := errors.AsType[*amqp.Error](err); ok && refusal.Code == amqp.NotFound {
		return q, false
	}
	must(w.t, err)
	return q, true
}

// depth returns how many messages are ready in a queue: unacked ones do not count.
func (w *world) depth(queue string) int {
	w.t.Helper()
	q, _ := w.inspect(queue)
	return q.Messages
}

// takeDeadLetters waits for n messages in a work queue's DLQ and removes them.
// A dead letter that the test does not take fails the audit.
func (w *world) takeDeadLetters(queue string, n int) []amqp.Delivery {
	w.t.Helper()
	var letters []amqp.Delivery
	awaitProgress(w.t, "the dead letters of "+queue+" arrive", func() int { return n - w.depth(queue+".dlq") })
	must(w.t, w.withChannel(func(ch *amqp.Channel) error {
		for len(letters) < n {
			letter, ok, err := ch.Get(queue+".dlq", true)
			if !ok {
				return errors.Join(errors.New("a dead letter has vanished"), err)
			}
			letters = append(letters, letter)
		}
		return nil
	}))
	if w.dead[queue] == nil {
		w.dead[queue] = set{}
	}
	for _, letter := range letters {
		w.dead[queue].add(letter.MessageId)
	}
	return letters
}

// pendingRows returns how many outbox rows are not marked published.
func (w *world) pendingRows() int {
	w.t.Helper()
	return w.count(`SELECT count(*) FROM outbox WHERE published_at IS NULL`)
}

func (w *world) awaitPublished() {
	w.t.Helper()
	awaitProgress(w.t, "every row is published", w.pendingRows)
}

// awaitHandled waits until the webhook has answered 2xx for each id on the orders queue.
func (w *world) awaitHandled(ids ...string) {
	w.t.Helper()
	awaitProgress(w.t, "the webhook has handled the events", func() int { return w.hook.unhandled(ids...) })
}

// awaitDone waits until processed_messages has each id for that queue.
func (w *world) awaitDone(queue string, ids ...string) {
	w.t.Helper()
	awaitProgress(w.t, "the events are recorded as done", func() int { return len(ids) - w.done(queue, ids...) })
}

// done returns how many of the ids processed_messages has for that queue.
func (w *world) done(queue string, ids ...string) int {
	w.t.Helper()
	return w.count(`SELECT count(*) FROM processed_messages WHERE consumer = $1 AND message_id = ANY($2)`, queue, ids)
}

// wantCalls checks that the webhook was called n times for each id.
func (w *world) wantCalls(n int, ids ...string) {
	w.t.Helper()
	counts := map[string]int{}
	for _, c := range w.hook.calls() {
		counts[c.id]++
	}
	wrong := slices.DeleteFunc(slices.Clone(ids), func(id string) bool { return counts[id] == n })
	if len(wrong) > 0 {
		w.t.Errorf("%d ids did not have %d calls; %q had %d", len(wrong), n, wrong[0], counts[wrong[0]])
	}
}

// wantNoAttemptSpent checks that every call was a first attempt.
func (w *world) wantNoAttemptSpent() {
	w.t.Helper()
	for _, c := range w.hook.calls() {
		if c.attempt != 1 {
			w.t.Errorf("the call for %q at %s was attempt %d", c.id, c.began.Format(time.StampMilli), c.attempt)
			return
		}
	}
}
