package test

import (
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
)

func TestStoredStateOfEarlierVersionsOpens(t *testing.T) {
	t.Parallel()
	dumps, err := filepath.Glob(storedDir + "/*/database.sql")
	if len(dumps) == 0 {
		t.Fatalf("there is no fixture: %v", err)
	}
	for _, dump := range dumps {
		fixture := filepath.Dir(dump)
		t.Run(filepath.Base(fixture), func(t *testing.T) {
			t.Parallel()
			w := newStoredWorld(t, fixture)
			stored := w.restore().Messages
			w.exec(`UPDATE kzhost_claims SET expires_at = now() + interval '1 hour'`)
			w.hook.answer(func(c call) int {
				if c.id == "parks-again" {
					return http.StatusInternalServerError
				}
				return http.StatusOK
			})

			// No `db migrate` comes first: replacing the binary must be enough.
			moved := slices.Concat(stored[storedBacklog], stored[storedArrivals])
			if len(moved) > 0 {
				w.wantMigrationFinishes(len(moved))
			}
			w.mustRun("check", "--connect")
			w.wantOutput("No differences", "topology", "plan")
			h := w.start()

			w.wantEachDelivered(storedMigrating, moved)
			w.wantEachDelivered(storedPaused, stored[storedPaused+".wait.10s"])
			w.wantRowsOpen()
			w.wantDoneRecordsOpen(h)
			w.wantParkedMessageOpens(h)
			w.wantDeadLetterOpens()
			w.wantPluginRuns()
			w.wantCalls(0, storedIDs(stored[storedOrdered])...) // the crashed host's lease still holds
			w.wantClaimOpens()
			w.wantOrderHolds(storedIDs(stored[storedOrdered]))

			w.mustRun("db", "migrate")
			w.call(orderPlaced, "migrated")
			w.wantDelivered("migrated", "1")
		})
	}
}

func (w storedWorld) wantOutput(part string, args ...string) {
	w.t.Helper()
	if output := w.mustRun(args...); !strings.Contains(output, part) {
		w.t.Errorf("kzhost %s does not say %q:\n%s", strings.Join(args, " "), part, output)
	}
}

// wantDelivered checks that an event from storedWorld.call reaches the webhook as it was published.
func (w storedWorld) wantDelivered(id, attempt string) {
	w.t.Helper()
	c := w.hook.awaitCall(id, 1)
	w.wantRequestHeaders(c, map[string]string{
		"kz-attempt": attempt, "kz-routing-key": orderPlaced, "kz-type": orderPlaced, "kz-producer": "shop", "kz-correlation-id": "for-" + id,
		"kz-header-kz-parked": "", "kz-header-x-exception-message": "",
	})
	if string(c.body) != `{"order": "`+id+`"}` {
		w.t.Errorf("%q has the body %s", id, c.body)
	}
	w.awaitDone(ordersQueue, id)
}

func (w storedWorld) wantRowsOpen() {
	w.wantDelivered("pending", "1")
	w.call(orderPlaced, "new")
	w.wantDelivered("new", "1")

	w.wantOutput("evt.order.amended", "outbox", "list")
	w.declareQueue("amendments", nil, "evt.order.amended")
	w.mustRun("outbox", "retry", "--id", "failed")
	w.wantHeaders(w.takeMessages("amendments", 1)[0], map[string]string{"kz-correlation-id": "for-failed"})
	w.awaitPublished()
}

func (w storedWorld) wantDoneRecordsOpen(h *host) {
	for key, id := range map[string]string{orderPlaced: "done", "evt.receipt.sent": "receipt"} {
		must(w.t, w.withChannel(func(ch *amqp.Channel) error { return publishConfirmed(ch, key, []amqp.Publishing{{MessageId: id}}) }))
	}
	// A published row that was sent again would make a third.
	eventually(w.t, "both copies are known as duplicates", func() bool { return h.messages("duplicate") == 2 })
	w.wantCalls(0, "done", "receipt", "dead")
}

func (w storedWorld) wantParkedMessageOpens(h *host) {
	w.wantDelivered("parked", "2")

	w.call(orderPlaced, "parks-again")
	eventually(w.t, "the stored wait queue takes a new message", func() bool { return h.messages("parked") > 0 })
	w.takeMessages(ordersQueue+".wait.30s", 1)
}

func (w storedWorld) wantDeadLetterOpens() {
	w.wantOutput("no such customer", "dlq", "show", ordersQueue, "--id", "dead")
	w.mustRun("dlq", "replay", ordersQueue, "--reason", "422", "--type", orderPlaced)
	w.wantDelivered("dead", "1")
}

func (w storedWorld) wantPluginRuns() {
	w.call("evt.note.written", "note")
	eventually(w.t, "the plugin's event is delivered", func() bool {
		last := w.hook.calls()[w.hook.callCount()-1]
		return last.queue == "receipts" && string(last.body) == `{"order": "note"}`
	})
	if w.count(`SELECT count(*) FROM notes WHERE id = 'note' AND body = '{"order": "note"}'`) != 1 {
		w.t.Error("the plugin did not write its note")
	}

	w.publishRaw("evt.note.written", amqp.Publishing{MessageId: "empty"})
	w.wantReason(w.takeDeadLetters("notes", 1)[0], "the body is empty")
}

// wantClaimOpens comes last: the claimed message has been in the host's hands all along.
func (w storedWorld) wantClaimOpens() {
	w.wantCalls(0, "claimed")
	w.exec(`UPDATE kzhost_claims SET expires_at = now() WHERE expires_at > now() + interval '30 minutes'`)
	w.wantDelivered("claimed", "1")
}

func storedIDs(messages []amqp.Publishing) (ids []string) {
	for _, m := range messages {
		ids = append(ids, m.MessageId)
	}
	return ids
}

// wantMigrationFinishes checks that a killed migration is known as one, and ends with its n messages and its bindings.
func (w storedWorld) wantMigrationFinishes(n int) {
	if r := w.run("run"); r.code != 1 || !strings.Contains(r.stderr, "is being migrated") {
		w.t.Fatalf("a host must keep away: exit %d, %s", r.code, r.stderr)
	}
	w.wantOutput(storedUnlisted, "topology", "migrate", storedMigrating)
	if depth := w.depth(storedMigrating); depth != n {
		w.t.Errorf("the new queue has %d messages, want %d", depth, n)
	}
	// With that binding gone, the plan must find nothing else.
	must(w.t, w.withChannel(func(ch *amqp.Channel) error {
		return ch.QueueUnbind(storedMigrating, storedUnlisted, eventsExchange, nil)
	}))
}

// wantEachDelivered checks that messages reach the webhook once, as they were first published, and with no attempt spent.
func (w storedWorld) wantEachDelivered(queue string, messages []amqp.Publishing) {
	w.awaitDone(queue, storedIDs(messages)...)
	w.wantCalls(1, storedIDs(messages)...)
	for _, m := range messages {
		c := w.hook.awaitCall(m.MessageId, 1)
		key, _ := m.Headers["kz-type"].(string)
		w.wantRequestHeaders(c, map[string]string{"kz-attempt": "1", "kz-routing-key": key, "kz-header-kz-parked": "", "kz-header-kz-moved": ""})
		if string(c.body) != string(m.Body) {
			w.t.Errorf("%q has the body %s", m.MessageId, c.body)
		}
	}
}

// wantOrderHolds checks that each account's waiting payments are handled once, and one after the other.
func (w storedWorld) wantOrderHolds(ids []string) {
	w.awaitDone(storedOrdered, ids...)
	w.wantCalls(1, ids...)
	previous := map[string]call{}
	for _, c := range w.hook.calls() {
		if c.queue != storedOrdered {
			continue
		}
		if before := previous[accountOf(c.id)]; c.id < before.id || c.began.Before(before.ended) {
			w.t.Errorf("%s was called out of turn, after or beside %s", c.id, before.id)
		}
		previous[accountOf(c.id)] = c
	}
}
