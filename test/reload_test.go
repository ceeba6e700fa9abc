package test

import (
	"net/http"
	"strings"
	"syscall"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
)

const refundsQueue = `queues: [{name: refunds, bind: [evt.order.refunded], webhook: "${WEBHOOK_URL}"}]`

// reload sends SIGHUP, and waits until it has been counted with that result.
func (h *host) reload(result string) {
	h.w.t.Helper()
	counted := func() int { return h.metric("kzhost_reloads_total", `result="`+result+`"`) }
	before := counted()
	h.signal(syscall.SIGHUP)
	eventually(h.w.t, "the reload is "+result, func() bool { return counted() > before })
}

func TestReloadAddsAndRemovesAQueueWhileAnotherNeverStops(t *testing.T) {
	t.Parallel()
	w := newWorld(t, setup{})
	release := make(chan struct{})
	w.hook.answer(func(c call) int {
		if c.id == "slow" {
			c.hold(release) // a drain of this queue could not end
		}
		return http.StatusOK
	})
	h := w.start()
	w.insert("slow")
	w.hook.awaitCall("slow", 1)

	w.configure(refundsQueue, "bind: [evt.order.placed, evt.order.paid]")
	h.reload("applied")
	w.awaitDone("refunds", w.insertAs("evt.order.refunded", "refund")...)
	w.awaitHandled(w.insertAs("evt.order.paid", "paid")...)

	w.configure("", "")
	h.reload("applied")
	w.insertAs("evt.order.refunded", "left")
	eventually(t, "the removed queue keeps its message", func() bool {
		q, _ := w.inspect("refunds")
		return q.Messages == 1 && q.Consumers == 0
	})
	if len(h.series("kzhost_messages_total", `queue="refunds"`)) > 0 {
		t.Error("the removed queue is still counted")
	}
	close(release)
	w.awaitHandled("slow")
	w.wantCalls(1, "slow")
	h.awaitReady()
}

func TestReloadSwapsASecretUnderLoadAndRepeatsNothing(t *testing.T) {
	t.Parallel()
	w := newWorld(t, setup{unmigrated: true, queue: `webhook: {url: "${WEBHOOK_URL}", headers: {Key: "${file:key}"}}`})
	w.writeFile("key", "old")
	w.mustRun("db", "migrate")
	h := w.start()
	ids := w.insert(numbered("order", 2000)...)
	w.hook.awaitCall(ids[0], 1)

	w.writeFile("key", "new")
	h.reload("applied")
	w.insert("after")
	w.wantRequestHeaders(w.hook.awaitCall("after", 1), map[string]string{"Key": "new"})
	w.awaitHandled(ids...)
	w.wantCalls(1, ids...)
}

func TestReloadAppliesContractsAndTables(t *testing.T) {
	t.Parallel()
	w := newWorld(t, setup{})
	h := w.start()
	w.awaitHandled(w.publish("before")...)

	w.writeFile("contracts/"+orderPlaced+".v1.json", `{"required": ["total"]}`)
	w.configure("contracts: {dir: contracts}\noutbox: {tables: [{name: outbox}, {name: second}]}", "")
	w.mustRun("db", "migrate")
	h.reload("applied")
	w.publish("after")
	w.takeDeadLetters(ordersQueue, 1)
	w.exec(`INSERT INTO second (routing_key, message_id, payload) VALUES ($1, 'second', '{"total": 1}')`, orderPlaced)
	w.awaitHandled("second")
	h.awaitMessages(2, "done") // by the same consumer
}

func TestABadFileChangesNothingAndSaysWhy(t *testing.T) {
	t.Parallel()
	w := newWorld(t, setup{})
	h := w.start()
	for _, c := range []struct{ config, queue, cause string }{
		{"", "concurrency: many", "concurrency: must be a whole number"},
		{"", "wasm: absent.wasm", "absent.wasm"},
		{"", "on-done: DELETE FROM absent", "absent"},
		{"", "type: classic", "x-queue-type"},
		{"outbox: {tables: [{name: absent}]}", "", "db migrate"},
		{"contracts: {dir: absent}", "", "absent"},
		{"", "order-by: routing-key\nprefetch: 100", "a lower prefetch"},
	} {
		w.configure(refundsQueue+"\n"+c.config, c.queue)
		logged := len(h.log.String())
		h.reload("failed")
		eventually(t, "the log says "+c.cause, func() bool { return strings.Contains(h.log.String()[logged:], c.cause) })
		if _, declared := w.inspect("refunds"); declared || !h.ready() {
			t.Fatalf("with %+v, something has changed", c)
		}
	}
	w.configure("", "")
	w.awaitHandled(w.insert("still")...)
}

func TestAReloadThatTheBrokerRefusesLeavesNothing(t *testing.T) {
	t.Parallel()
	w := newWorld(t, setup{})
	h := w.start()
	w.configure(`
queues:
  - {name: refunds, bind: [evt.order.paid]}
  - {name: refused, bind: [evt.other], arguments: {x-max-length: -1}}`, "bind: [evt.order.placed, evt.order.paid]")
	h.reload("failed")
	eventually(t, "the log names the queue", func() bool { return strings.Contains(h.log.String(), `queue \"refused\"`) })
	if _, declared := w.inspect("refunds"); declared {
		t.Error("the other new queue is left on the broker")
	}
	w.configure("", "")
	must(t, w.withChannel(func(ch *amqp.Channel) error {
		returns := ch.NotifyReturn(make(chan amqp.Return, 1))
		must(t, ch.Confirm(false))
		confirm, err := ch.PublishWithDeferredConfirm(eventsExchange, "evt.order.paid", true, false, amqp.Publishing{})
		if must(t, err); !confirm.Wait() || len(returns) == 0 {
			t.Error("a queue is bound to the new key")
		}
		return nil
	}))
}

func TestReloadKeepsConnectionSettingsAndSaysSo(t *testing.T) {
	t.Parallel()
	w := newWorld(t, setup{})
	h := w.start()
	w.configure(refundsQueue+"\ndatabase: {url: 'postgres://127.0.0.1:1/elsewhere'}", "")
	h.reload("applied")
	w.awaitDone("refunds", w.insertAs("evt.order.refunded", "refund")...)
	if !strings.Contains(h.log.String(), `needs a restart; they keep their old values","settings":["database"]`) {
		t.Error("the log does not name the setting")
	}
}
