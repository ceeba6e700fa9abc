package test

import (
	"regexp"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
)

func TestEachVersionTakesItsOwnRoute(t *testing.T) {
	t.Parallel()
	routes := examples(t, "docs/contracts.md", "yaml", 2)[1]
	routes = regexp.MustCompile(`"http://localhost:8080(.*?)"`).ReplaceAllString(routes, `{url: "$${WEBHOOK_URL}", headers: {Route: $1}}`)
	w := newWorld(t, setup{queue: "bind: [evt.order.placed]\n" + routes})
	h := w.start()
	for id, headers := range map[string]amqp.Table{"text": {"kz-version": "2"}, "number": {"kz-version": int32(2)}, "later": {"kz-version": "3"}, "none": nil} {
		w.publishRaw(orderPlaced, amqp.Publishing{MessageId: id, Headers: headers, Body: []byte("{}")})
	}
	for id, route := range map[string]string{"text": "/events/v2", "number": "/events/v2", "later": "/events", "none": "/events"} {
		w.wantRequestHeaders(w.hook.awaitCall(id, 1), map[string]string{"Route": route})
	}
	eventually(t, "each route counts its own calls", func() bool {
		return h.metric("kzhost_calls_total", `route="evt.order.placed (v2)"`) == 2 && h.metric("kzhost_calls_total", `route="evt.order.placed"`) == 2
	})
}

func TestTheRedisClientLogsAsTheHostDoes(t *testing.T) {
	t.Parallel()
	w := newWorld(t, setup{queue: "webhook: ${WEBHOOK_URL}\ndedup: {store: redis, url: 'redis://127.0.0.1:1'}"})
	stderr := w.run("check", "--connect").stderr
	if !strings.Contains(stderr, `"msg":"the Redis client reports a problem"`) || strings.Contains("\n"+stderr, "\nredis: ") {
		t.Errorf("got %s", stderr)
	}
}
