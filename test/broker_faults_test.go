//go:build faults

package test

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/kzhost/kzhost/internal/devstack"
	"github.com/kzhost/kzhost/internal/testenv"
)

func TestBrokerOutageCostsOnlyTime(t *testing.T) {
	t.Parallel()
	broker := privateBroker(t, devstack.RabbitMQOptions{})
	w := newWorld(t, setup{broker: broker.URL()})
	must(t, broker.Stop())
	h := w.launch()

	// endOutage adds an event while the broker is down, and then starts it.
	endOutage := func(id string) {
		t.Helper()
		h.awaitUnready("broker")
		w.insert(id)
		throughout(t, 2*time.Second, "the host is alive and not ready", func() bool {
			status, _ := h.get("/healthz")
			return status == http.StatusOK && !h.ready()
		})
		must(t, broker.Start(t.Context()))
		within(t, resumption, "work resumes with "+id+", and the topology is whole", func() bool {
			_, declared := w.inspect(ordersDLQ)
			return declared && h.ready() && w.hook.unhandled(id) == 0
		})
	}
	endOutage("before-the-first-start")

	stop := w.flow()
	w.awaitTraffic()
	broker.Kill()
	endOutage("during-the-crash")

	w.awaitTraffic()
	must(t, w.withChannel(deleteQueue(ordersDLQ)))
	must(t, broker.Stop())
	endOutage("during-the-restart")

	ids := stop()
	w.awaitDone(ordersQueue, ids...)
	w.wantNoAttemptSpent()
	if n := w.count(`SELECT count(*) FROM outbox WHERE attempts > 0`); n > 0 {
		t.Errorf("the outages spent attempts of %d rows", n)
	}
}

func TestBlackHoleIsNoticedAndNoStaleAckFollows(t *testing.T) {
	t.Parallel()
	w := newWorld(t, setup{queue: "timeout: 3m"})
	finishOld := make(chan struct{})
	w.hook.answer(func(c call) int {
		if strings.HasPrefix(c.id, "old") {
			c.hold(finishOld)
		} else if strings.HasPrefix(c.id, "new") && c.nth == 1 {
			c.hold(nil)
		}
		return http.StatusOK
	})
	awaitCalls := func(ids []string) []string {
		for _, id := range ids {
			w.hook.awaitCall(id, 1)
		}
		return ids
	}
	broker := newLink(t, w.brokerURL)
	h := w.start("AMQP_URL=" + broker.url)

	// The old messages get the delivery tags 6 to 10. After the reconnect they
	// come again as 1 to 5, and their former tags belong to the new ones.
	w.awaitDone(ordersQueue, w.publish(numbered("first", 5)...)...)
	old := awaitCalls(w.publish(numbered("old", 5)...))
	broker.blackHole()
	w.insert("swallowed")
	within(t, 45*time.Second, "the silence is noticed", func() bool { return !h.ready() })
	if w.pendingRows() != 1 {
		t.Error("a row that the broker never saw is marked published")
	}
	broker.up()
	within(t, resumption, "the host is ready again", h.ready)
	fresh := awaitCalls(w.publish(numbered("new", 5)...))
	close(finishOld)
	w.awaitDone(ordersQueue, append(old, "swallowed")...)
	throughout(t, 2*time.Second, "no ack closes the channel", h.ready)

	// Only a message that was not acked comes back.
	h.kill()
	w.start()
	w.awaitDone(ordersQueue, fresh...)
}

func TestMemoryAlarmStopsOnlyPublishing(t *testing.T) {
	t.Parallel()
	const shutdownTimeout = 25 * time.Second
	broker := privateBroker(t, devstack.RabbitMQOptions{})
	w := newWorld(t, setup{broker: broker.URL()})
	w.declare()
	backlog := w.publish(numbered("backlog", 2000)...) // several prefetch windows, so draining needs acks

	rabbitmqctl(t, broker, "set_vm_memory_high_watermark", "absolute", "1MB")
	h := w.launch()
	// The broker blocks a connection at its first publish, and may still take that one.
	first := w.insert(numbered("first", 50)...)
	w.awaitDone(ordersQueue, backlog...)
	h.awaitUnready("block")
	blocked := w.insert(numbered("blocked", 50)...)
	throughout(t, lease+2*time.Second, "the rows stay pending, with no attempt spent", func() bool {
		return !h.ready() && w.count(`SELECT count(*) FROM outbox WHERE message_id = ANY($1) AND published_at IS NULL AND attempts = 0`, blocked) == len(blocked)
	})

	second := w.launch()
	second.awaitUnready("broker")
	began := time.Now()
	h.stop()
	if took := time.Since(began); took > shutdownTimeout+2*time.Second {
		t.Errorf("SIGTERM took %v", took)
	}

	rabbitmqctl(t, broker, "set_vm_memory_high_watermark", "0.6")
	second.awaitReady()
	w.awaitDone(ordersQueue, append(first, blocked...)...)
	w.wantNoAttemptSpent()
}

func TestClusterSurvivesTheLossOfOurNodeAndLeader(t *testing.T) {
	t.Parallel()
	reserveNodes(t, 3)
	nodes := testenv.StartCluster(t, devstack.RabbitMQOptions{})
	ours, second, third := newLink(t, nodes[0].URL()), newLink(t, nodes[1].URL()), newLink(t, nodes[2].URL())
	w := newWorld(t, setup{
		broker: nodes[1].URL(),
		config: fmt.Sprintf("broker: {url: [%q, %q, %q]}", ours.url, second.url, third.url),
	})

	// The host can reach one node only, and a queue is led by the node that declares it.
	second.down()
	third.down()
	h := w.start()
	second.up()
	third.up()
	leaders := strings.Fields(rabbitmqctl(t, nodes[0], "list_queues", "--silent", "leader"))
	if !slices.Equal(slices.Compact(leaders), []string{nodes[0].Node()}) {
		t.Fatalf("the queues are led by %q, not by %s", leaders, nodes[0].Node())
	}

	stop := w.flow()
	w.awaitTraffic()
	nodes[0].Kill()
	w.awaitHandled(w.insert("after-the-loss")...)
	w.awaitTraffic()
	h.awaitReady()

	w.awaitDone(ordersQueue, stop()...)
	w.wantNoAttemptSpent()
}

func TestLongWaitsStayClearOfTheConsumerTimeout(t *testing.T) {
	t.Parallel()
	const consumerTimeout, wait = 45 * time.Second, time.Minute
	broker := privateBroker(t, devstack.RabbitMQOptions{Settings: map[string]string{
		"consumer_timeout":      fmt.Sprint(consumerTimeout.Milliseconds()),
		"channel_tick_interval": "500",
	}})
	w := newWorld(t, setup{broker: broker.URL(), config: `
queues:
  - {name: one-wait, bind: [evt.one], webhook: "${WEBHOOK_URL}", retry: {initial: 60s, max: 60s}}
  - {name: three-waits, bind: [evt.three], webhook: "${WEBHOOK_URL}", retry: {initial: 20s, max: 20s}}
`})
	failures := map[string]int{"one-wait": 1, "three-waits": 3}
	w.hook.answer(func(c call) int {
		if c.nth <= failures[c.queue] {
			return http.StatusInternalServerError
		}
		return http.StatusOK
	})
	consumers := func() []string {
		return slices.Sorted(strings.Lines(rabbitmqctl(t, broker, "list_consumers", "--silent", "queue_name", "channel_pid", "consumer_tag")))
	}
	h := w.start()
	before := consumers()

	w.insertAs("evt.one", "one")
	w.insertAs("evt.three", "three")
	throughout(t, wait, "the host is ready", h.ready)

	w.awaitDone("one-wait", "one")
	w.awaitDone("three-waits", "three")
	w.wantCalls(2, "one")
	w.wantCalls(4, "three")
	if after := consumers(); len(before) != 3 || !slices.Equal(before, after) {
		t.Errorf("the consumers were\n%q\nand are now\n%q", before, after)
	}
}
