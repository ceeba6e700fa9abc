package test

import (
	"reflect"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

// newWatchedWorld has a queue "watch" that gets every event and that no host consumes.
func newWatchedWorld(t *testing.T, s setup) *world {
	t.Helper()
	w := newWorld(t, s)
	w.declareQueue("watch", nil, "#")
	return w
}

func TestRelayFillsTheEnvelopeTheSameWayEachTime(t *testing.T) {
	t.Parallel()
	w := newWatchedWorld(t, setup{})
	began := time.Now().Truncate(time.Second)
	w.start()
	w.exec(`INSERT INTO outbox (routing_key, message_id, payload, created_at)
		VALUES ('evt.order.paid.v3', 'bare', '{"total": 5}', '2024-05-06 09:08:07.25+02')`)

	first := w.takeMessages("watch", 1)[0]
	w.wantHeaders(first, map[string]string{
		"kz-type": "evt.order.paid.v3", "kz-version": "3", "kz-producer": "shop",
		"kz-correlation-id": "bare", "kz-occurred-at": "2024-05-06T07:08:07.25Z",
	})
	if first.MessageId != "bare" || string(first.Body) != `{"total": 5}` || first.ContentType != "application/json" ||
		first.DeliveryMode != amqp.Persistent || first.Timestamp.Before(began) {
		t.Errorf("got %+v", first)
	}

	w.awaitPublished()
	w.exec(`UPDATE outbox SET published_at = NULL`)
	second := w.takeMessages("watch", 1)[0]
	if second.MessageId != first.MessageId || !reflect.DeepEqual(second.Headers, first.Headers) {
		t.Errorf("first %q with %v, then %q with %v", first.MessageId, first.Headers, second.MessageId, second.Headers)
	}
}

func TestRelayKeepsTheHeadersThatARowHas(t *testing.T) {
	t.Parallel()
	w := newWatchedWorld(t, setup{})
	own := map[string]string{
		"kz-type": "OrderPlaced", "kz-version": "7", "kz-producer": "till",
		"kz-correlation-id": "basket-9", "kz-occurred-at": "2020-01-02T03:04:05Z",
	}
	w.insert("dressed")
	w.exec(`UPDATE outbox SET headers = $1::jsonb || '{"tenant": "north", "serial": 9007199254740993}'`, own)
	w.start()

	m := w.takeMessages("watch", 1)[0]
	w.wantHeaders(m, own)
	if m.Headers["serial"] != int64(9007199254740993) {
		t.Errorf("the serial became %#v", m.Headers["serial"])
	}
	c := w.hook.awaitCall("dressed", 1)
	w.wantRequestHeaders(c, own)
	w.wantRequestHeaders(c, map[string]string{
		"Content-Type": "application/json", "Idempotency-Key": "dressed", "X-Request-Id": "basket-9",
		"kz-routing-key": orderPlaced, "kz-queue": ordersQueue, "kz-attempt": "1", "kz-header-tenant": "north",
	})
}

func TestDelayedRowWaitsForItsTime(t *testing.T) {
	t.Parallel()
	w := newWorld(t, setup{})
	w.start()
	due := time.Now().Add(2 * time.Second)
	w.exec(`INSERT INTO outbox (routing_key, message_id, payload, next_attempt_at)
		VALUES ($1, 'tomorrow', '{}', now() + '1 day'), ($1, 'soon', '{}', $2)`, orderPlaced, due)
	w.expect(orderPlaced, "tomorrow", "soon")

	if early := due.Sub(w.hook.awaitCall("soon", 1).began); early > 0 {
		t.Errorf("the row came %v early", early)
	}
	w.wantCalls(0, "tomorrow")
	w.leavePending("tomorrow")
	if n := w.attempts("tomorrow"); n != 0 {
		t.Errorf("waiting spent %d attempts", n)
	}
}

func TestPayloadsOfSeveralTablesArriveByteForByte(t *testing.T) {
	t.Parallel()
	const untidy = "{ \"b\":1,\n\t\"a\" : 1.50, \"a\": \"\\u00e9 é\" } "
	w := newWorld(t, setup{config: `outbox: {tables: [{name: outbox}, {name: as_json}, {name: as_text}, {name: '"As Bytes"'}]}`})
	bodies := map[string]string{}
	for _, c := range []struct{ table, kind, from, body string }{
		{"as_json", "json", "$3::text::json", untidy},
		{"as_text", "text", "$3::text", "no JSON \\x00\r\n"},
		{`"As Bytes"`, "bytea", "$3::bytea", "\x00\xff\xfe\\x41"},
	} {
		w.exec(`ALTER TABLE ` + c.table + ` ALTER payload TYPE ` + c.kind + ` USING NULL`)
		// Large payloads are read apart from small ones.
		for id, body := range map[string]string{"small-" + c.kind: c.body, "large-" + c.kind: c.body + strings.Repeat(" ", mebibyte)} {
			var value any = body
			if c.kind == "bytea" {
				value = []byte(body)
			}
			w.exec(`INSERT INTO `+c.table+` (routing_key, message_id, payload) VALUES ($1, $2, `+c.from+`)`, orderPlaced, id, value)
			w.expect(orderPlaced, id)
			bodies[id] = body
		}
	}
	w.start()

	w.awaitHandled(w.insert("jsonb")...)
	for id, body := range bodies {
		if got := w.hook.awaitCall(id, 1).body; string(got) != body {
			t.Errorf("%s: got %d bytes, %.80q; want %d, %.80q", id, len(got), got, len(body), body)
		}
	}
}

func TestZeroRetentionDeletesOnlyWhatWasPublished(t *testing.T) {
	t.Parallel()
	w := newWorld(t, setup{config: "outbox: {retention: 0s}"})
	w.start()
	w.insertAs("evt.unwanted", "unroutable")
	w.awaitHandled(w.insert(numbered("order", 20)...)...)

	eventually(t, "only the unroutable row is left", func() bool {
		return w.count(`SELECT count(*) FROM outbox`) == 1 && w.attempts("unroutable") > 0
	})
}

func TestPublishFunctionWritesTheEnvelope(t *testing.T) {
	t.Parallel()
	w := newWatchedWorld(t, setup{})
	w.start()
	began := time.Now().Truncate(time.Second)

	id := w.column(`SELECT kzhost_publish('evt.order.paid', 2, '{"total": 5}')`)[0]
	m := w.takeMessages("watch", 1)[0]
	w.wantHeaders(m, map[string]string{"kz-type": "evt.order.paid", "kz-version": "2", "kz-producer": "shop", "kz-correlation-id": id})
	stamp, _ := m.Headers["kz-occurred-at"].(string)
	at, err := time.Parse(time.RFC3339, stamp)
	if err != nil || at.Before(began) || at.After(time.Now()) || m.MessageId != id || m.RoutingKey != "evt.order.paid" || string(m.Body) != `{"total": 5}` {
		t.Errorf("got %+v", m)
	}

	due := time.Now().Add(time.Second)
	for _, payload := range []string{`"first"`, `"repeated"`} {
		id := w.column(`SELECT kzhost_publish($1, 1, $2, message_id => 'chosen', correlation_id => 'basket-9',
			delay => '1 second', headers => '{"tenant": "north"}')`, orderPlaced, payload)[0]
		if id != "chosen" {
			t.Errorf("it returned the id %q", id)
		}
	}
	w.expect(orderPlaced, "chosen")
	c := w.hook.awaitCall("chosen", 1)
	w.wantRequestHeaders(c, map[string]string{"kz-correlation-id": "basket-9", "kz-header-tenant": "north"})
	if rows := w.count(`SELECT count(*) FROM outbox`); rows != 2 || string(c.body) != `"first"` || c.began.Before(due) {
		t.Errorf("%d rows; the call came %v after it was due, with %s", rows, c.began.Sub(due), c.body)
	}

	_, err = w.db.Exec(t.Context(), `SELECT kzhost_publish('evt.order.paid', 1, '{}', headers => '[]')`)
	if err == nil || !strings.Contains(err.Error(), "must be a JSON object") {
		t.Errorf("headers that are no object: %v", err)
	}
}
