//go:build record

package test

import (
	"encoding/json"
	"flag"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/kzhost/kzhost/internal/testenv"
)

var storedFolder = flag.String("stored.folder", "", "the folder of "+storedDir+" to record into")

// TestStoredRecord makes a fixture of what a host leaves behind when it is killed. See testdata/stored/README.md.
func TestStoredRecord(t *testing.T) {
	w := newStoredWorld(t, filepath.Join(storedDir, *storedFolder))
	w.exec(`CREATE TABLE notes (id text PRIMARY KEY, body text NOT NULL)`)
	w.mustRun("db", "migrate")
	w.hook.answer(func(c call) int {
		switch {
		case c.queue == storedPaused:
			return http.StatusServiceUnavailable
		case c.id == "dead":
			return c.reply(http.StatusUnprocessableEntity, "text/plain", "no such customer")
		case c.id == "parked":
			return http.StatusInternalServerError
		case c.id == "claimed", c.queue == storedOrdered && strings.HasSuffix(c.id, "/0002"):
			c.hold(nil)
		}
		return http.StatusOK
	})
	h := w.start()
	for _, id := range []string{"done", "dead", "parked"} {
		w.call(orderPlaced, id)
	}
	w.call("evt.receipt.sent", "receipt")
	w.call("evt.order.amended", "failed") // nothing binds it
	w.awaitFailed("failed")
	eventually(t, "each message has met its fate", func() bool {
		return h.messages("done") == 2 && h.messages("parked") == 1 && h.messages("dead-lettered") == 1
	})
	const pausesAfter = 10
	for _, id := range numbered("email", pausesAfter) {
		w.call("evt.email.due", id)
	}
	h.awaitMessages(1+pausesAfter, "parked")
	h.stop()
	messages := map[string][]amqp.Publishing{}
	take := func(queue string, n int) { messages[queue] = w.takeAsPublished(queue, n) }
	take(storedPaused+".wait.10s", pausesAfter)
	take(ordersQueue+".wait.30s", 1)

	h = w.start()
	w.call(orderPlaced, "claimed")
	w.hook.awaitCall("claimed", 1)
	for _, id := range inTurns(3, 1, 4) {
		w.exec(`SELECT kzhost_publish('evt.payment.made', 1, jsonb_build_object('account', $1::text), message_id => $2)`, accountOf(id), id)
		eventually(t, "only the failed row is unpublished", func() bool { return w.pendingRows() == 1 })
	}
	for _, id := range inTurns(3, 2, 2) {
		w.hook.awaitCall(id, 1)
	}
	throughout(t, time.Second, "the first payments are done, and have time to be acked", func() bool { return h.messages("done") == 3 })
	h.kill()
	w.call(orderPlaced, "pending")
	w.killMigration()

	take(ordersQueue, 1)
	take(ordersDLQ, 1)
	take(storedBacklog, 5)
	take(storedArrivals, 2)
	take(storedOrdered, 9)
	w.recordBroker(messages)
	w.recordDatabase()
	records := map[string]string{}
	for _, key := range w.redis.Keys(t.Context(), "*").Val() {
		records[key] = w.redis.Get(t.Context(), key).Val()
	}
	w.writeJSON("redis.json", records)
}

// killMigration leaves a classic queue half way to being the file's, with five messages
// moved aside and two more that arrived afterwards.
func (w storedWorld) killMigration() {
	t := w.t
	ship := func(key string, ids ...string) {
		for _, id := range ids {
			m := amqp.Publishing{MessageId: id, Headers: amqp.Table{"kz-type": key}, Body: []byte(`{"order": "` + id + `"}`)}
			must(t, w.withChannel(func(ch *amqp.Channel) error { return publishConfirmed(ch, key, []amqp.Publishing{m}) }))
		}
	}
	must(t, w.withChannel(deleteQueue(storedMigrating)))
	w.declareQueue(storedMigrating, amqp.Table{"x-queue-type": "classic"}, "evt.shipment.sent", storedUnlisted)
	ship("evt.shipment.sent", numbered("shipment", 5)...)

	cmd := w.command(t.Context(), "command", "topology", "migrate", storedMigrating)
	var progress hostLog
	cmd.Stderr = &progress
	must(t, cmd.Start())
	eventually(t, "the messages are moved aside", func() bool { return strings.Contains(progress.String(), "replacing the queue") })
	must(t, cmd.Process.Kill())
	_ = cmd.Wait() // it reports the kill
	ship(storedUnlisted, numbered("return", 2)...)
}

func (w storedWorld) takeAsPublished(queue string, n int) (messages []amqp.Publishing) {
	for _, m := range w.takeMessages(queue, n) {
		delete(m.Headers, "x-delivery-count") // the broker's own
		messages = append(messages, amqp.Publishing{
			Headers: m.Headers, ContentType: m.ContentType, DeliveryMode: m.DeliveryMode, CorrelationId: m.CorrelationId,
			MessageId: m.MessageId, Timestamp: m.Timestamp.UTC(), Type: m.Type, AppId: m.AppId, Body: m.Body,
		})
	}
	return messages
}

// recordBroker writes the vhost's definitions, and the messages that were taken from its queues.
func (w storedWorld) recordBroker(messages map[string][]amqp.Publishing) {
	t := w.t
	broker := storedBroker{Messages: messages}
	w.list("exchanges", &broker.Exchanges)
	w.list("queues", &broker.Queues)
	w.list("bindings", &broker.Bindings)
	broker.Exchanges = slices.DeleteFunc(broker.Exchanges, func(e storedExchange) bool { return e.Name == "" || strings.HasPrefix(e.Name, "amq.") })
	broker.Bindings = slices.DeleteFunc(broker.Bindings, func(b storedBinding) bool { return b.Source == "" })
	w.writeJSON("broker.json", broker)
	if again := storedDecode(t, w.read("broker.json")); !reflect.DeepEqual(again.Messages, broker.Messages) {
		t.Errorf("JSON lost a type:\n%#v\n%#v", broker.Messages, again.Messages)
	}
}

// list decodes what the management API says of the world's vhost.
func (w storedWorld) list(kind string, into any) {
	response, err := http.Get(testenv.ManagementURL(w.t) + "/api/" + kind + "/" + url.PathEscape(w.vhost()))
	must(w.t, err)
	defer response.Body.Close()
	must(w.t, json.NewDecoder(response.Body).Decode(into))
}

func (w storedWorld) recordDatabase() {
	pgDump := filepath.Join(filepath.Dir(testenv.Psql(w.t)), "pg_dump")
	dump, err := exec.Command(pgDump, "--schema", w.schema(), "--column-inserts", "--no-owner", w.databaseURL).Output()
	must(w.t, err)
	// What is left runs in any schema, on any version of PostgreSQL, and without psql.
	session := regexp.MustCompile(`(?m)^(--|\\|SET |SELECT pg_catalog.set_config|CREATE SCHEMA).*\n`)
	text := regexp.MustCompile(`\n{3,}`).ReplaceAllString(session.ReplaceAllString(string(dump), ""), "\n\n")
	w.write("database.sql", []byte(strings.ReplaceAll(strings.TrimSpace(text), w.schema(), storedSchema)))
}

func (w storedWorld) writeJSON(name string, value any) {
	text, err := json.MarshalIndent(value, "", "  ")
	must(w.t, err)
	w.write(name, text)
}

func (w storedWorld) write(name string, text []byte) {
	must(w.t, os.WriteFile(filepath.Join(w.fixture, name), append(text, '\n'), 0o644))
}
