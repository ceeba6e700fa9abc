package test

import (
	"bytes"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/redis/go-redis/v9"

	"github.com/kzhost/kzhost/internal/testenv"
)

const (
	storedDir = "testdata/stored"
	// storedSchema stands in database.sql for the schema of the test.
	storedSchema = "SCHEMA_NAME"

	// The queues that fixtures have from the second on.
	storedOrdered   = "payments"
	storedPaused    = "emails"
	storedMigrating = "shipments"
	storedBacklog   = "kzhost.backlog.shipments"
	storedArrivals  = "kzhost.arrivals.shipments"
	// storedUnlisted is bound to the migrating queue, though the file does not say so.
	storedUnlisted = "evt.shipment.returned"
)

// storedBroker is broker.json: a vhost's definitions, and the messages of each queue.
type storedBroker struct {
	Exchanges []storedExchange
	Queues    []storedQueue
	Bindings  []storedBinding
	Messages  map[string][]amqp.Publishing
}

type storedExchange struct {
	Name, Type string
	Internal   bool       `json:",omitempty"`
	Arguments  amqp.Table `json:",omitempty"`
}

type storedQueue struct {
	Name      string
	Arguments amqp.Table
}

type storedBinding struct {
	Source, Destination string
	Key                 string `json:"routing_key"`
	To                  string `json:"destination_type"` // "exchange", or else a queue
}

// storedWorld is a world that is configured as one fixture is, with a Redis of its own.
type storedWorld struct {
	*world
	fixture string
	redis   *redis.Client
}

func newStoredWorld(t *testing.T, fixture string) storedWorld {
	t.Helper()
	server := testenv.StartRedis(t)
	w := storedWorld{newWorld(t, setup{unmigrated: true}), fixture, redis.NewClient(&redis.Options{Addr: server.Address()})}
	t.Cleanup(func() { _ = w.redis.Close() })
	for name, content := range map[string][]byte{
		"kzhost.yaml": w.read("kzhost.yaml"), "plugin.wasm": w.read("plugin.wasm"), "redis-url": []byte(server.URL()),
		"management-url": []byte(testenv.ManagementURL(t)),
	} {
		must(t, os.WriteFile(filepath.Join(w.dir, name), content, 0o600))
	}
	return w
}

func (w storedWorld) read(name string) []byte {
	w.t.Helper()
	content, err := os.ReadFile(filepath.Join(w.fixture, name))
	must(w.t, err)
	return content
}

func (w storedWorld) schema() string { return w.column(`SELECT current_schema()::text`)[0] }

// call publishes an event through kzhost_publish, with a body and a correlation id that name it.
func (w storedWorld) call(key, id string) {
	w.t.Helper()
	w.exec(`SELECT kzhost_publish($1, 1, jsonb_build_object('order', $2::text), message_id => $2, correlation_id => 'for-' || $2)`, key, id)
}

// restore fills the database, Redis and the broker from the fixture.
func (w storedWorld) restore() storedBroker {
	t := w.t
	t.Helper()
	w.exec(strings.ReplaceAll(string(w.read("database.sql")), storedSchema, w.schema()))

	var records map[string]string
	must(t, json.Unmarshal(w.read("redis.json"), &records))
	for key, value := range records {
		must(t, w.redis.Set(t.Context(), key, value, time.Hour).Err())
	}

	broker := storedDecode(t, w.read("broker.json"))
	must(t, w.withChannel(func(ch *amqp.Channel) error {
		err := ch.Confirm(false)
		for _, e := range broker.Exchanges {
			err = errors.Join(err, ch.ExchangeDeclare(e.Name, e.Type, true, false, e.Internal, false, e.Arguments))
		}
		for _, q := range broker.Queues {
			_, refusal := ch.QueueDeclare(q.Name, true, false, false, false, q.Arguments)
			err = errors.Join(err, refusal)
		}
		for _, b := range broker.Bindings {
			bind := ch.QueueBind
			if b.To == "exchange" {
				bind = ch.ExchangeBind
			}
			err = errors.Join(err, bind(b.Destination, b.Key, b.Source, false, nil))
		}
		for queue, messages := range broker.Messages {
			for _, m := range messages {
				exchange, key := storedRoute(queue, m)
				confirm, refusal := ch.PublishWithDeferredConfirm(exchange, key, false, false, m)
				if refusal != nil || !confirm.Wait() {
					return errors.Join(err, refusal, errors.New("the broker did not take "+m.MessageId))
				}
			}
		}
		return err
	}))
	return broker
}

// storedRoute returns the way by which a message came to its queue. A parked one
// goes where its wait queue would send it a little later.
func storedRoute(queue string, m amqp.Publishing) (exchange, key string) {
	if work, _, parked := strings.Cut(queue, ".wait."); parked || m.Headers["x-original-routingKey"] != nil {
		return "", work
	}
	key, _ = m.Headers["kz-type"].(string)
	return eventsExchange, key
}

func storedDecode(t *testing.T, text []byte) (broker storedBroker) {
	t.Helper()
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	must(t, decoder.Decode(&broker))
	for _, q := range broker.Queues {
		storedRetype(t, q.Arguments)
	}
	for _, messages := range broker.Messages {
		for _, m := range messages {
			storedRetype(t, m.Headers)
		}
	}
	return broker
}

// storedRetype gives a table's values the AMQP types that JSON lost.
func storedRetype(t *testing.T, table amqp.Table) {
	t.Helper()
	for name, value := range table {
		switch value := value.(type) {
		case json.Number:
			n, err := value.Int64()
			must(t, err)
			table[name] = n
		case map[string]any:
			storedRetype(t, value)
			table[name] = amqp.Table(value)
		}
	}
}
