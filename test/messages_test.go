package test

import (
	"bytes"
	"crypto/rand"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
)

func TestAwkwardIDsAreEachHandledOnce(t *testing.T) {
	t.Parallel()
	w := newWorld(t, setup{})
	w.exec(`ALTER TABLE processed_messages ALTER message_id TYPE varchar(64)`)
	w.declare()
	long := strings.Repeat("x", 254)
	ids := append(numbered("plain", 20),
		"nul\x00a", "nul\x00b", "\xff\xfe", "\xff\xfd", long+"a", long+"b", long[:64], long[:64]+" ",
		strings.Repeat("é", 100), `'); DROP TABLE outbox; --`, `{"a",b}\`, "NULL", " ", "%20", "a\r\nb")
	w.publish(append(ids, "")...)
	w.publish(append(ids, "")...)

	h := w.start()
	h.awaitMessages(len(ids), "duplicate")
	h.awaitMessages(len(ids)+2, "done")
	w.wantCalls(1, ids...)
	w.wantCalls(2, "")
	w.wantNoAttemptSpent()
}

func TestMessagesWithNoIDOrEnvelopeAreDeliveredAsTheyAre(t *testing.T) {
	t.Parallel()
	w := newWorld(t, setup{})
	h := w.start()
	foreign := amqp.Publishing{ContentType: "text/csv", Body: []byte("a;b\r\n")}
	w.publishRaw(orderPlaced, foreign, foreign)

	h.awaitMessages(2, "done")
	w.wantCalls(2, "") // equal bodies can be distinct events
	for _, c := range w.hook.calls() {
		w.wantRequestHeaders(c, map[string]string{
			"Content-Type": "text/csv", "kz-routing-key": orderPlaced, "Idempotency-Key": "", "kz-type": "", "kz-producer": "",
		})
		if !bytes.Equal(c.body, foreign.Body) {
			t.Errorf("got the body %q", c.body)
		}
	}
	if counted, recorded := h.metric("kzhost_messages_without_id_total"), w.count(`SELECT count(*) FROM processed_messages`); counted != 2 || recorded != 0 {
		t.Errorf("%d were counted as having no id, and %d recorded as done", counted, recorded)
	}
}

func TestAwkwardHeadersAreDeliveredAndInjectNothing(t *testing.T) {
	t.Parallel()
	w := newWorld(t, setup{})
	w.start()
	w.publishRaw(orderPlaced, amqp.Publishing{MessageId: "awkward", ContentType: "a/b\r\nX-Injected: type", Headers: amqp.Table{
		"binary":                []byte{0, 0xff},
		"nested":                amqp.Table{"list": []any{int64(1), "two", nil}},
		"lines":                 "a\r\nX-Injected: value",
		"name\r\nX-Injected":    "name",
		"kz-correlation-id":     "a\nX-Injected: envelope",
		"traceparent":           "00\r\nX-Injected: trace",
		"Authorization":         "Bearer forged",
		"Content-Length":        "99",
		"kz-attempt":            "99",
		"x-original-routingKey": "forged",
	}})

	w.awaitHandled("awkward")
	w.wantRequestHeaders(w.hook.awaitCall("awkward", 1), map[string]string{
		"kz-header-binary":        "%00%FF",
		"kz-header-nested":        `{"list":[1,"two",null]}`,
		"kz-header-lines":         "a%0D%0AX-Injected: value",
		"kz-header-Authorization": "Bearer forged",
		"X-Injected":              "",
		"Authorization":           "",
		"Content-Length":          "0",
		"kz-attempt":              "1",
		"kz-routing-key":          orderPlaced,
	})
}

func TestEmptyAndLargeBodiesArriveWhole(t *testing.T) {
	t.Parallel()
	w := newWorld(t, setup{binary: fastBinary(t)})
	h := w.start()
	large := make([]byte, 15*mebibyte)
	_, _ = rand.Read(large) // it never fails
	w.publishRaw(orderPlaced, amqp.Publishing{MessageId: "empty"}, amqp.Publishing{MessageId: "large", Body: large})

	h.awaitWithinMemory(200*mebibyte, "both are handled", func() int { return w.hook.unhandled("empty", "large") })
	for id, body := range map[string][]byte{"empty": nil, "large": large} {
		if got := w.hook.awaitCall(id, 1).body; !bytes.Equal(got, body) {
			t.Errorf("the %s body arrived changed, with %d bytes", id, len(got))
		}
	}
}
