package test

import (
	"slices"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

const (
	contractsConfig = "contracts: {dir: contracts}\n"
	contractsFile   = "contracts/evt.order.placed.v1.json"
	contractsOrder  = `{"type": "object", "required": ["order"], "properties": {"order": {"type": "string"}, "card": {"maxLength": 4}}}`
	contractsSecret = "4111-hunter2"
	contractsBroken = `{"order": "x", "card": "` + contractsSecret + `"}`
	contractsReason = "evt.order.placed.v1.json: at /card: maxLength"
)

func TestRowAgainstItsContractFailsWhileItsNeighboursFlow(t *testing.T) {
	t.Parallel()
	w := newWorld(t, setup{})
	w.writeFile(contractsFile, contractsOrder)
	w.exec(`ALTER TABLE outbox ADD COLUMN IF NOT EXISTS last_error text`)
	w.configure(contractsConfig+"outbox: {max-attempts: 2, tables: [{name: outbox, columns: {last-error: last_error}}]}", "")
	good := w.insert(numbered("before", 10)...)
	w.exec(`INSERT INTO outbox (routing_key, message_id, payload) VALUES ($1, 'broken', $2)`, orderPlaced, contractsBroken)
	w.exec(`INSERT INTO outbox (routing_key, message_id, payload, headers) VALUES ($1, 'v2', $2, '{"kz-version": "2"}')`, orderPlaced, contractsBroken)
	w.expect(orderPlaced, "v2")
	good = slices.Concat(good, []string{"v2"}, w.insert(numbered("after", 10)...))

	began := time.Now()
	h := w.start()
	w.awaitHandled(good...)
	w.awaitFailed("broken")
	if n := w.attempts("broken"); n != 2 || n > mostTries(began) {
		t.Errorf("it failed after %d attempts in %v", n, time.Since(began))
	}
	reason := w.column(`SELECT last_error FROM outbox WHERE message_id = 'broken'`)[0]
	if !strings.Contains(reason, contractsReason) || strings.Contains(reason+h.log.String(), contractsSecret) {
		t.Errorf("the reason is %q, or the log has the value", reason)
	}
	w.wantCalls(0, "broken")
	if n := w.depth(ordersDLQ); n != 0 {
		t.Errorf("%d rows were published only to be dead-lettered", n)
	}
}

func TestMessageAgainstItsContractIsDeadLetteredWithNoCall(t *testing.T) {
	t.Parallel()
	w := newWorld(t, setup{})
	w.writeFile(contractsFile, contractsOrder)
	w.writeFile("contracts/evt.order.placed.v2.json", `{"required": ["lines"]}`)
	w.configure(contractsConfig, "bind: [evt.order.placed, evt.order.placed.v2, evt.order.noted]")
	h := w.start()

	w.publishRaw(orderPlaced,
		amqp.Publishing{MessageId: "broken", Body: []byte(contractsBroken)},
		amqp.Publishing{MessageId: "text", Body: []byte(contractsSecret)},
		amqp.Publishing{MessageId: "v2-header", Body: []byte(`{"order": "x"}`), Headers: amqp.Table{"kz-version": "2"}})
	w.publishRaw(orderPlaced+".v2", amqp.Publishing{MessageId: "v2-key", Body: []byte(`{"order": "x"}`)})
	w.publishRaw("evt.order.noted", amqp.Publishing{MessageId: "no-contract", Body: []byte("plain text")})
	w.awaitHandled(append(w.publish("good"), "no-contract")...)

	const lacksLines = "v2.json: at /lines: required"
	reasons := map[string]string{"broken": contractsReason, "text": "is not JSON", "v2-header": lacksLines, "v2-key": lacksLines}
	for _, letter := range w.takeDeadLetters(ordersQueue, len(reasons)) {
		w.wantReason(letter, reasons[letter.MessageId])
		w.wantCalls(0, letter.MessageId)
		if reason, _ := letter.Headers["x-exception-message"].(string); strings.Contains(reason+h.log.String(), contractsSecret) {
			t.Errorf("the reason or the log has the value: %s", reason)
		}
	}
}

func TestMisnamedContractStopsTheHost(t *testing.T) {
	t.Parallel()
	w := newWorld(t, setup{})
	w.writeFile("contracts/evt.order.placed.json", contractsOrder)
	w.configure(contractsConfig, "")
	for _, command := range []string{"check", "run"} {
		if r := w.run(command); r.code != 1 || !strings.Contains(r.stderr, "evt.order.placed.json: is not named as a contract") {
			t.Errorf("%s: exit %d: %s", command, r.code, r.stderr)
		}
	}
}

func TestContractsExamplesGiveWhatTheManualShows(t *testing.T) {
	t.Parallel()
	const manual = "docs/contracts.md"
	schemas, output := examples(t, manual, "json", 2), examples(t, manual, "text", 2)
	w := newWorld(t, setup{unmigrated: true})
	w.writeFile(contractsFile, schemas[0])
	w.writeFile("billing/expects/evt.order.placed.v1.json", schemas[1])
	w.adopt(strings.Replace(examples(t, manual, "yaml", 2)[0], "http://localhost:8080/events", "${WEBHOOK_URL}", 1))
	if r := w.run("contracts", "check"); r.code != 1 || r.stdout != output[1] {
		t.Errorf("exit %d:\n%s", r.code, r.stdout)
	}

	h := w.start("KZHOST_ADMIN_LISTEN=127.0.0.1:0", "KZHOST_LOG_FORMAT=json")
	w.exec(`INSERT INTO outbox (routing_key, payload) VALUES ($1, '{"order": "x", "amount": 0}')`, orderPlaced)
	eventually(t, "the reason is logged", func() bool { return strings.Contains(h.log.String(), strings.TrimSpace(output[0])) })
}
