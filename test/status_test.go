package test

import (
	"context"
	"encoding/json"
	"net/http"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/kzhost/kzhost/internal/config"
	"github.com/kzhost/kzhost/internal/ingest"
	"github.com/kzhost/kzhost/internal/ops"
	"github.com/kzhost/kzhost/internal/testenv"
)

// statusRows has a row of each kind. The oldest due one has been so for an hour.
const statusRows = `
INSERT INTO outbox (routing_key, payload, created_at, next_attempt_at, attempts, published_at)
SELECT 'evt.order.placed', '{}', now() - interval '1 day', due, attempts, published FROM (VALUES
	(1, now() - interval '1 hour', 0, NULL::timestamptz), (1, now(), 3, NULL),
	(3, now() + interval '1 hour', 0, NULL), (4, now() + interval '1 hour', 2, NULL),
	(5, 'infinity', 20, NULL), (6, now() - interval '1 day', 0, now()), (1, 'infinity', 20, now())
) AS kinds (n, due, attempts, published), generate_series(1, n)`

// statusOperator returns an operator for the world's file, in the test's own process.
func (w *world) statusOperator() *ops.Operator {
	w.t.Helper()
	cfg, err := config.Load(filepath.Join(w.dir, "kzhost.yaml"), w.command(context.Background(), "operator").Env)
	must(w.t, err)
	operator := ops.NewOperator(cfg)
	w.t.Cleanup(operator.Close)
	return operator
}

// statusPublisher is statusOperator for publishing.
func (w *world) statusPublisher() *ingest.Publisher {
	w.t.Helper()
	publisher := ingest.NewPublisher(w.statusOperator().Config())
	w.t.Cleanup(publisher.Close)
	return publisher
}

// statusWantLines checks that each pattern matches a whole line, in which any run of spaces counts as one.
func statusWantLines(t *testing.T, text string, patterns ...string) {
	t.Helper()
	squeezed := regexp.MustCompile(` +`).ReplaceAllString(text, " ")
	for _, pattern := range patterns {
		if !regexp.MustCompile(`(?m)^` + pattern + `$`).MatchString(squeezed) {
			t.Errorf("no line is %q in:\n%s", pattern, text)
		}
	}
}

func TestStatusCountsEveryKindOfRowAndMessage(t *testing.T) {
	t.Parallel()
	w := newWorld(t, setup{
		config: "outbox: {enabled: false}\nqueues: [{name: archive, bind: [evt.order.placed], dead-letter: false}]",
		queue:  "retry: {initial: 1h, max: 1h}",
	})
	w.exec(statusRows)
	w.hook.answer(func(c call) int {
		if strings.HasPrefix(c.id, "dead") {
			return http.StatusUnprocessableEntity
		}
		return http.StatusInternalServerError
	})
	h := w.start()
	w.publish(numbered("dead", 2)...)
	w.publishRaw(orderPlaced, amqp.Publishing{}) // it has no id, so the audit does not wait for it
	h.awaitMessages(2, "dead-lettered")
	h.awaitMessages(1, "parked")

	statusWantLines(t, w.mustRun("status"),
		`TABLE DUE OLDEST DUE DELAYED BACKING OFF FAILED`, `outbox 2 1h\dm\d+s 3 4 5`,
		`QUEUE DEPTH CONSUMERS PARKED DEAD LETTERS`, `orders 0 1 1 2`, `archive 3 0 0 -`,
		`.*: kzhost outbox list`, `.*: kzhost dlq summary orders`)
	strict := w.run("status", "--json", "--strict")
	var status ops.Status
	must(t, json.Unmarshal([]byte(strict.stdout), &status))
	if want := (ops.QueueCounts{Consumers: 1, Parked: 1, DeadLetters: 2}); strict.code != 1 || status.Tables[0].Failed != 5 || *status.Queues[0].QueueCounts != want {
		t.Errorf("exit %d with %s", strict.code, strict.stdout)
	}

	w.takeDeadLetters(ordersQueue, 2)
	w.mustRun("outbox", "drop", "--all")
	w.mustRun("status", "--strict")
}

func TestStatusStopsCountingAtItsLimit(t *testing.T) {
	t.Parallel()
	w := newWorld(t, setup{unmigrated: true, config: `outbox: {tables: [{name: lean, columns:
  {routing-key: "'k'", payload: "'{}'", exchange: null, message-id: null, headers: null, created-at: null, published-at: null}}]}`})
	w.exec(`CREATE UNLOGGED TABLE lean (id int PRIMARY KEY, attempts int, next_attempt_at timestamp);
		INSERT INTO lean SELECT generate_series(1, 100001)`)
	statusWantLines(t, w.run("status").stdout, `lean 100000\+ 0s 0 0 0`)
}

func TestStatusShowsTheRestWhileAServerIsAway(t *testing.T) {
	t.Parallel()
	broker, database := newLink(t, testenv.Broker(t)), newLink(t, testenv.Database(t))
	w := newWorld(t, setup{broker: broker.url, database: database.url})
	want := func(stdout, stderr string) {
		t.Helper()
		r := w.run("status")
		if statusWantLines(t, r.stdout+r.stderr, stdout, stderr); r.code != 1 {
			t.Errorf("exit %d", r.code)
		}
	}
	want(`outbox 0 - 0 0 0`, "cannot read orders: .*`kzhost topology apply`.*")
	w.declare()

	database.down()
	want(`orders 0 0 0 0`, `cannot read outbox: .*`)
	if r := w.run("trace", "a"); r.code != 1 || !strings.Contains(r.stderr, "cannot read table outbox") {
		t.Errorf("trace: %+v", r)
	}
	database.up()
	broker.down()
	want(`outbox 0 - 0 0 0`, `cannot read orders: connect to RabbitMQ .*`)
	broker.up()

	// An operator that lives on must give up on a silent broker, and find it again.
	operator := w.statusOperator()
	eventually(t, "the status is complete", func() bool { return operator.Status(t.Context()).Complete() })
	broker.blackHole()
	if s := operator.Status(t.Context()); s.Queues[0].Error != "RabbitMQ gave no answer in 5s" || s.Tables[0].Backlog == nil {
		t.Errorf("got %+v", s)
	}
	broker.up()
	eventually(t, "the status is complete again", func() bool { return operator.Status(t.Context()).Complete() })
	w.conn = nil // it was cut
}
