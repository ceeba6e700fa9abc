package test

import (
	"fmt"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/kzhost/kzhost/internal/broker"
	"github.com/kzhost/kzhost/internal/testenv"
)

// apiFailedRow is a row that the relay has given up on, for an id and a routing key.
const apiFailedRow = `INSERT INTO outbox (message_id, routing_key, payload, attempts, next_attempt_at) VALUES ($1, $2, '{}', 20, 'infinity')`

// apiDeadLetters makes the events die on the orders queue, and then mends the webhook.
func apiDeadLetters(w *world, ids ...string) []string {
	w.t.Helper()
	w.hook.answer(func(call) int { return http.StatusUnprocessableEntity })
	w.insert(ids...)
	awaitProgress(w.t, "the events are dead", func() int { return len(ids) - w.depth(ordersDLQ) })
	w.hook.answer(func(call) int { return http.StatusOK })
	return ids
}

func TestAPIDoesAllThatItsOpenAPIFileSays(t *testing.T) {
	t.Parallel()
	const odd = "eu/../mail.v1?#"
	w := newWorld(t, setup{config: apiConfig + "queues: [{name: '" + odd + "', bind: [evt.mail], webhook: '${WEBHOOK_URL}?key=hush'}]"})
	api := newAPIClient(w.start())
	for _, path := range []string{"/healthz", "/readyz", "/metrics", "/", "/console/main.js", "/v1/openapi.yaml"} {
		api.want(200, "GET "+path)
	}
	api.send(401, "GET /v1/status", "", "Authorization", "Bearer wrong")
	if flow := api.want(200, "GET /v1/flow", `"name":"`+w.hook.addr+`"`); strings.Contains(flow, "hush") {
		t.Errorf("the flow has a webhook's URL: %s", flow)
	}

	// A paused queue keeps its message until it is resumed.
	api.want(200, "POST /v1/queues/pause?queue="+url.QueryEscape(odd))
	api.want(200, "GET /v1/activity", `"queue":"`+odd+`","paused":true`)
	eventually(t, "the queue has no consumer", func() bool { q, _ := w.inspect(odd); return q.Consumers == 0 })
	api.send(202, "POST /v1/events/evt.mail", "{}", "Idempotency-Key", "mail")
	api.awaitStatus(`"depth":1,"consumers":0`)
	api.want(200, "POST /v1/queues/resume?queue="+url.QueryEscape(odd))
	w.awaitDone(odd, "mail")
	api.want(404, "POST /v1/queues/pause?queue=none")
	api.want(200, "GET /v1/dlq/summary?queue="+url.QueryEscape(odd), `"total":0`)

	apiDeadLetters(w, "a", "b", "c")
	api.want(200, "GET /v1/dlq/summary?queue=orders", `"count":3`)
	api.want(200, "GET /v1/dlq/list?queue=orders&limit=2", `"truncated":true`)
	api.want(200, "GET /v1/dlq/show?queue=orders&where=body:/order=b", `"body":"{\"order\": \"b\"}"`)
	api.want(404, "GET /v1/dlq/show?queue=orders&id=z")
	api.want(404, "GET /v1/dlq/list?queue=orders.dlq", "work queue")
	api.want(200, "GET /v1/trace?id=a", `"state":"published"`, `"state":"dead"`)
	api.want(422, "GET /v1/trace")
	if lines := strings.Count(api.want(200, "GET /v1/dlq/export?queue=orders&since=1h"), "\n"); lines != 3 {
		t.Errorf("the export has %d lines", lines)
	}
	api.want(422, "POST /v1/dlq/drop?queue=orders", `"field":"all"`)
	dry, dropped, replayed := api.change("/v1/dlq/drop?queue=orders&all=true&dryRun=true"),
		api.change("/v1/dlq/drop?queue=orders&id=c"), api.change("/v1/dlq/replay?queue=orders&all=true")
	if dry.Letters.Matched != 3 || dropped.Letters.Removed != 1 || replayed.Letters.Removed != 2 || replayed.State != "done" {
		t.Errorf("got %+v, %+v and %+v", dry, dropped, replayed)
	}
	w.dead[ordersQueue] = set{"c": true}
	w.awaitDone(ordersQueue, "a", "b")
	api.want(200, "POST /v1/jobs/"+replayed.ID+"/stop", `"state":"done"`)

	w.exec(apiFailedRow, "retried", orderPlaced)
	w.exec(apiFailedRow, "dropped", orderPlaced)
	w.expect(orderPlaced, "retried")
	api.want(200, "GET /v1/outbox/list?table=outbox", `"id":"retried"`, `"id":"dropped"`)
	if drop, retry := api.change("/v1/outbox/drop?id=dropped"), api.change("/v1/outbox/retry?all=true"); drop.Rows.Changed != 1 || retry.Rows.Changed != 1 {
		t.Errorf("got %+v and %+v", drop, retry)
	}
	w.awaitDone(ordersQueue, "retried")
	api.want(200, "GET /v1/jobs", `"kind":"outbox-retry"`, `"kind":"dlq-drop"`)
	api.want(404, "GET /v1/jobs/none")

	for path, item := range api.doc.Paths.Map() {
		for method, operation := range item.Operations() {
			if !api.succeeded[operation.OperationID] {
				t.Errorf("%s %s was not tried", method, path)
			}
		}
	}
}

func TestAPIPublishesOnceForEachKeyAndOnlyWhenDurable(t *testing.T) {
	t.Parallel()
	database := newLink(t, testenv.Database(t))
	w := newWorld(t, setup{config: apiConfig, database: database.url})
	api := newAPIClient(w.start())
	const request = "POST /v1/events/" + orderPlaced + "?version=3&correlationId=checkout-9"
	const trace = "0af7651916cd43dd8448eb211c80319c"
	for range 2 {
		answer := api.send(202, request, `{"n": 1}`, "Idempotency-Key", "k", "traceparent", "00-"+trace+"-b7ad6b7169203331-01")
		if rows := w.count(`SELECT count(*) FROM outbox`); answer != `{"id":"k"}`+"\n" || rows != 1 {
			t.Errorf("got %s, with %d rows", answer, rows)
		}
	}
	w.expect(orderPlaced, "k")
	c := w.hook.awaitCall("k", 1)
	w.wantRequestHeaders(c, map[string]string{"kz-version": "3", "kz-correlation-id": "checkout-9", "kz-producer": "shop"})
	if string(c.body) != `{"n": 1}` || !strings.Contains(c.header.Get("traceparent"), trace) {
		t.Errorf("the webhook got %s with %v", c.body, c.header)
	}
	api.send(422, request, "{}", "Idempotency-Key", "")
	api.send(422, request, "not JSON")
	w.awaitDone(ordersQueue, "k")

	database.down()
	api.send(503, request, "{}")
	api.want(503, "GET /v1/outbox/list", `"code":"unavailable"`)
	api.want(503, "POST /v1/outbox/retry?all=true")
	api.awaitStatus(`{"name":"outbox","error":`)
	database.up()
	w.db.Reset() // the test's own connections went through the link too
}

func TestAPIAnswers503WhileTheBrokerIsDown(t *testing.T) {
	t.Parallel()
	w := newWorld(t, setup{config: apiConfig})
	broker := newLink(t, w.brokerURL)
	h := w.start("AMQP_URL=" + broker.url)
	api := newAPIClient(h)
	broker.down()
	api.want(503, "GET /v1/dlq/summary?queue=orders", `"code":"unavailable"`)
	api.want(503, "POST /v1/dlq/replay?queue=orders&all=true", `"code":"unavailable"`)
	broker.up()
	h.awaitReady()
}

func TestAPIReplayOutlivesItsClientAndLosesNothingToAStop(t *testing.T) {
	t.Parallel()
	w := newWorld(t, setup{config: apiConfig})
	h := w.start()
	api := newAPIClient(h)
	ids := apiDeadLetters(w, numbered("order", 400)...)
	const slowly = "POST /v1/dlq/replay?queue=orders&all=true&rate=2/s"

	j := api.job(202, slowly)
	eventually(t, "the replay goes on after its request", func() bool { return api.job(200, "GET /v1/jobs/"+j.ID).Seen > j.Seen })
	api.want(409, "GET /v1/dlq/summary?queue=orders", `"code":"being_read"`)
	api.want(409, slowly, `"code":"being_read"`)
	api.want(200, "POST /v1/jobs/"+j.ID+"/stop")
	if j = api.awaitJob(j); j.State != "stopped" || j.Total != len(ids) || j.Letters.Removed == 0 {
		t.Fatalf("got %+v", j)
	}
	api.want(200, "GET /v1/dlq/summary?queue=orders", fmt.Sprintf(`"total":%d,`, len(ids)-j.Letters.Removed))

	api.job(202, slowly)
	h.stop()
	if n := strings.Count(h.log.String(), `"msg":"job stopped"`); n != 2 {
		t.Errorf("the log tells of %d stopped jobs", n)
	}
	newAPIClient(w.start()).change("/v1/dlq/replay?queue=orders&all=true")
	w.awaitDone(ordersQueue, ids...)
	w.wantCalls(2, ids...)
}

func TestAPIExamplesInTheManualWork(t *testing.T) {
	t.Parallel()
	w := newWorld(t, setup{config: strings.NewReplacer("127.0.0.1:9464", "127.0.0.1:0", "${ADMIN_TOKEN}", apiToken).Replace(examples(t, "docs/api.md", "yaml", 1)[0])})
	api := newAPIClient(w.start())
	apiDeadLetters(w, "dead")
	for _, example := range examples(t, "docs/api.md", "sh", 2) {
		cmd := exec.CommandContext(t.Context(), "sh", "-ec", example)
		cmd.Env = append(os.Environ(), "KZ="+api.base, "AUTH=Authorization: Bearer "+apiToken, "no_proxy=*")
		if out, err := cmd.CombinedOutput(); err != nil {
			t.Fatalf("%s\n%v: %s", example, err, out)
		}
	}
	w.expect(orderPlaced, "order-1234")
	w.awaitDone(ordersQueue, "order-1234", "dead")
}

func TestAJobThatCannotBeginIsNeverListed(t *testing.T) {
	t.Parallel()
	w := newWorld(t, setup{config: apiConfig})
	h := w.start()
	w.dlqFill(1)
	api := newAPIClient(h)
	must(t, w.withChannel(func(ch *amqp.Channel) error {
		_, err := ch.QueueDeclare(broker.LockQueue(ordersDLQ), false, false, true, false, nil)
		must(t, err)
		var replay sync.WaitGroup
		defer replay.Wait()
		replay.Go(func() { api.want(http.StatusConflict, "POST /v1/dlq/replay?queue=orders&all=true", "being_read") })
		eventually(t, "it waits for the lock", func() bool { return strings.Contains(h.log.String(), "job started") })
		api.want(http.StatusOK, "GET /v1/jobs", `"jobs":[]`)
		return nil
	}))
	w.takeDeadLetters(ordersQueue, 1)
}
