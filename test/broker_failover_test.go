//go:build faults

package test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
)

// A host has connections to publish, to consume, to keep the topology, and for the API's questions and events.
func TestEveryBrokerConnectionMovesToTheNextNode(t *testing.T) {
	t.Parallel()
	for name, fail := range map[string]func(*link){"down": (*link).down, "silent": (*link).blackHole} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t, setup{})
			first, second := newLink(t, w.brokerURL), newLink(t, w.brokerURL)
			// With no table, the API publishes on a connection of its own.
			w.configure(fmt.Sprintf("%sbroker: {url: [%q, %q]}\noutbox: {tables: []}", apiConfig, first.url, second.url), "")
			w.hook.answer(func(c call) int {
				if c.nth == 1 {
					return http.StatusBadRequest
				}
				return http.StatusOK
			})
			h := w.start()
			api := newAPIClient(h)
			useEach := func(id string) {
				eventually(t, "the API takes an event", func() bool {
					request, err := http.NewRequest(http.MethodPost, api.base+"/v1/events/"+orderPlaced, strings.NewReader("{}"))
					must(t, err)
					request.Header = http.Header{"Authorization": {"Bearer " + apiToken}, "Idempotency-Key": {id}}
					response, err := (&http.Client{Timeout: patience}).Do(request)
					must(t, err)
					must(t, response.Body.Close())
					return response.StatusCode == http.StatusAccepted
				})
				api.awaitStatus(`"deadLetters":1`)
				api.change("/v1/dlq/replay?queue=orders&all=true")
				w.awaitDone(ordersQueue, id)
				api.awaitStatus(`"deadLetters":0`)
			}
			useEach("before")

			fail(first)
			// Only the connection that keeps the topology can give the next dead letter a home.
			must(t, w.withChannel(func(ch *amqp.Channel) error { return ch.QueueUnbind(ordersDLQ, ordersDLQ, "krizaka.dlx", nil) }))
			useEach("after")
			h.awaitReady()
		})
	}
}
