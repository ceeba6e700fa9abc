package test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/kzhost/kzhost/internal/broker"
	"github.com/kzhost/kzhost/internal/ops"
)

const statusTime = `\d{4}-\S+Z`

func TestTraceFollowsAMessageToEachConsumer(t *testing.T) {
	t.Parallel()
	w := newWorld(t, setup{config: `
queues:
  - {name: mail, bind: [evt.order.*], webhook: "${WEBHOOK_URL}", message-id: "body:/order"}
  - {name: users, bind: [evt.user.*], webhook: "${WEBHOOK_URL}"}`})
	release := make(chan struct{})
	w.hook.answer(func(c call) int {
		if c.queue == "mail" && c.id == "1234" {
			return http.StatusUnprocessableEntity
		}
		if c.id == "held" {
			c.hold(release)
		}
		return http.StatusOK
	})
	h := w.start()
	w.exec(`INSERT INTO outbox (message_id, routing_key, payload, headers, attempts, next_attempt_at) VALUES
		('split', 'evt.order.placed', '{"order": 1234}', '{"kz-correlation-id": "request-1"}', 0, now()),
		('held', 'evt.order.placed', '{"order": 12345, "note": 1234}', '{"kz-correlation-id": "request-12"}', 0, now()),
		('later', 'evt.order.placed', '{"order": "it''s \"é\"", "a/b": [true]}', '{"kz-correlation-id": "request-1"}', 2, now() + interval '1 hour'),
		('failed', E'evt.\x1b[2J', '{}', '[]', 20, 'infinity')`)
	w.expect("", "split", "held", "1234", "12345")
	h.awaitMessages(1, "dead-lettered")
	h.awaitMessages(2, "done")
	w.hook.awaitCall("held", 1)
	w.awaitDone(ordersQueue, "split")
	eventually(t, "the rows are marked", func() bool { return w.pendingRows() == 2 })

	split := w.mustRun("trace", "split")
	statusWantLines(t, split, `Message split, evt.order.placed, correlation id request-1, written `+statusTime,
		`table outbox published `+statusTime+` to krizaka.events`, `queue orders done `+statusTime+` -`,
		`queue mail dead `+statusTime+` after 1 attempt: .*422.*`)
	if strings.Contains(split, "users") {
		t.Errorf("a queue that is not bound is shown:\n%s", split)
	}
	statusWantLines(t, w.mustRun("trace", "held"), `queue orders running .*`, `queue mail done .*`)
	statusWantLines(t, w.mustRun("trace", "later"), `table outbox pending - due at `+statusTime+`; after 2 attempts`, `queue orders none .*`)
	statusWantLines(t, w.mustRun("trace", "failed"), `Message failed, evt.\\x1b\[2J, .*`, `table outbox failed - after 20 attempts: .*`)
	close(release)

	for query, want := range map[string]string{
		"--where=body:/order=1234": "split", `--where=body:/order=it's "é"`: "later", "--where=header:kz-type=evt.\x1b[2J": "failed",
		"--correlation-id=request-1": "later split", "--correlation-id=failed": "failed",
		"--where=body:/a~1b/0=true": "later", "--where=body:/order=\xff": "", "--where=body:/order=123": "", "nobody": "", "'; --\xff": "",
	} {
		r := w.run("trace", "--json", query)
		var trace ops.Trace
		must(t, json.Unmarshal([]byte(r.stdout), &trace))
		found := set{}
		for _, s := range trace.Messages {
			found.add(s.ID)
		}
		for id := range strings.FieldsSeq(want) {
			delete(found, id)
		}
		if len(found) > 0 || len(trace.Messages) != len(strings.Fields(want)) || len(trace.Errors) > 0 || (r.code == 0) != (want != "") {
			t.Errorf("trace %q: exit %d with %s, want %q", query, r.code, r.stdout, want)
		}
	}
	for _, wrong := range [][]string{{}, {"a", "--correlation-id=b"}, {"--where=orderId=1"}, {"--where=body:/order"}} {
		if r := w.run(append([]string{"trace"}, wrong...)...); r.code != 2 {
			t.Errorf("trace %q: exit %d", wrong, r.code)
		}
	}
	w.takeDeadLetters("mail", 1)
}

func TestTraceAndStatusReadATableOfAnotherShape(t *testing.T) {
	t.Parallel()
	w := newWorld(t, setup{unmigrated: true, config: `
outbox:
  retention: 0s
  tables:
    - name: '"Log"'
      columns:
        {message-id: '"Ref"', routing-key: "'evt.' || kind", exchange: null, headers: null, created-at: null, published-at: null,
         last-error: why, status: {column: state, pending: 0, published: 1, failed: 2}}`})
	w.exec(`CREATE TABLE "Log" (id bigserial PRIMARY KEY, "Ref" text, kind text, payload bytea, state int, why text,
			attempts int NOT NULL DEFAULT 0, next_attempt_at timestamptz DEFAULT now());
		INSERT INTO "Log" ("Ref", kind, payload, state, why, attempts) VALUES
			('gone', 'order.placed', '{"n": 1}', 0, NULL, 0), ('bad', 'order.placed', '{"n": 2}', 2, 'No Route', 5),
			('theirs', 'order.placed', '\xff00', 3, NULL, 0)`)
	w.mustRun("db", "migrate")
	h := w.start()
	h.awaitMessages(1, "done")
	eventually(t, "the row is deleted", func() bool { return w.count(`SELECT count(*) FROM "Log"`) == 2 })

	statusWantLines(t, w.mustRun("status"), `"Log" 0 - 0 0 1`)
	statusWantLines(t, w.mustRun("trace", "gone"), `Message gone, in no outbox table`, `queue orders done .*`,
		`Note: table "Log" deletes a row as it is published.*`, `Note: .*CREATE INDEX CONCURRENTLY ON "Log" \("Ref"\);`)
	statusWantLines(t, w.mustRun("trace", "--where", "body:/n=2"), `table "Log" failed - after 5 attempts: No Route`)
	statusWantLines(t, w.mustRun("trace", "theirs"), `table "Log" other - its status is 3`)
	statusWantLines(t, w.mustRun("outbox", "list"), `"Log" bad evt.order.placed 5 - No Route`)
	statusWantLines(t, w.mustRun("outbox", "drop", "--reason", "too large"), `Dropped 0 failed rows.`)
	statusWantLines(t, w.mustRun("outbox", "retry", "--reason", "no route"), `Retried 1 failed row.`)
	w.hook.awaitCall("bad", 1)
}

func TestTraceTellsOfAHundredMessagesAtMost(t *testing.T) {
	t.Parallel()
	w := newWorld(t, setup{})
	w.declare()
	w.leavePending(w.insert(numbered("a", ops.TraceLimit+1)...)...)
	trace, err := w.statusOperator().Trace(t.Context(), ops.TraceQuery{Where: "routing-key=" + orderPlaced})
	if err != nil || len(trace.Messages) != ops.TraceLimit || !trace.Truncated || len(trace.Errors) > 0 {
		t.Errorf("got %d messages, truncated: %v, %v, %v", len(trace.Messages), trace.Truncated, trace.Errors, err)
	}
}

func TestTraceFindsTheDeadLetterOfEachMessageThatItShows(t *testing.T) {
	w := dlqWorld(t, setup{})
	ids := numbered("a", ops.TraceLimit+1)
	w.exec(`INSERT INTO outbox (message_id, routing_key, payload, published_at) SELECT unnest($1::text[]), $2, '{}', now()`, ids, orderPlaced)
	var letters []amqp.Publishing
	for _, id := range slices.Concat(numbered("rowless", 150), slices.Repeat(ids[50:51], 300), ids) {
		letters = append(letters, dlqKitLetter(id, "no stock"))
	}
	w.dlqPut(letters...)

	trace, err := w.statusOperator().Trace(t.Context(), ops.TraceQuery{Where: "routing-key=" + orderPlaced})
	must(t, err)
	dead, kept := 0, 0
	for _, s := range trace.Messages {
		if c := s.Consumers[0]; c.State == ops.StateDead {
			dead, kept = dead+1, kept+len(c.DeadLetters)
		}
	}
	if dead != ops.TraceLimit || kept > 2*ops.TraceLimit {
		t.Errorf("%d of %d messages are dead, with %d letters", dead, len(trace.Messages), kept)
	}
	w.takeDeadLetters(ordersQueue, len(letters))
}

func TestTraceDoesNotTakeADLQForEmptyWhileItsLettersAreInHand(t *testing.T) {
	w := dlqWorld(t, setup{})
	id := w.dlqFill(1)[0]
	must(t, w.withChannel(func(ch *amqp.Channel) error {
		if _, err := ch.QueueDeclare(broker.LockQueue(ordersDLQ), false, false, true, false, nil); err != nil {
			return err
		}
		letters, err := ch.Consume(ordersDLQ, "", false, false, false, false, nil)
		if err != nil {
			return err
		}
		<-letters
		trace, err := w.statusOperator().Trace(t.Context(), ops.TraceQuery{ID: id})
		if !strings.Contains(fmt.Sprint(trace.Errors), ops.ErrBeingRead.Error()) {
			t.Errorf("the trace's errors are %q", trace.Errors)
		}
		return err
	}))
	w.takeDeadLetters(ordersQueue, 1)
}
