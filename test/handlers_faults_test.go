//go:build faults

package test

import (
	"net/http"
	"testing"
	"time"
)

// bystander is a second queue that gets the same events and the same webhook.
const bystander = `queues: [{name: bystander, bind: [evt.order.placed], webhook: "${WEBHOOK_URL}"}]`

// The usual rate is that of a queue with the same backlog and no failures, at the
// same time in the same host, so that a busy machine slows both alike.
func TestHealthyMessagesKeepHalfTheirRateAmongPoison(t *testing.T) {
	t.Parallel()
	w := newWorld(t, setup{binary: fastBinary(t), config: bystander})
	w.hook.failPoison(http.StatusInternalServerError)
	w.declare()
	all, healthy, poison := oneInTwenty(60_000)
	w.publish(all...)
	w.start()

	w.takeDeadLetters(ordersQueue, len(poison))
	w.awaitHandled(healthy...)
	awaitProgress(t, "the bystander is through", func() int { return w.hook.unhandled("bystander", all...) })
	w.wantCalls(1+1, healthy...)
	w.wantCalls(5+1, poison...)

	handled := map[string]int{}
	for _, c := range w.hook.calls() {
		if c.succeeded() {
			handled[c.queue]++
		}
		if handled["bystander"] == len(all) || handled[ordersQueue] == len(healthy) {
			break
		}
	}
	share := float64(handled[ordersQueue]) / float64(handled["bystander"])
	t.Logf("healthy messages kept %.0f%% of the usual rate", 100*share)
	if share <= 0.5 {
		t.Error("want over half")
	}
}

func TestLongWebhookOutageCostsTimeNotMessages(t *testing.T) {
	t.Parallel()
	testOutages(t, trial{backlog: 2000, lasts: 75 * time.Second})
}

func TestBrokenWebhookDoesNotDrainALargeBacklog(t *testing.T) {
	t.Parallel()
	for name, harm := range map[string]func(*webhook){
		"hangs": hangAll,
		"401":   answerAll(http.StatusUnauthorized),
		"404":   answerAll(http.StatusNotFound),
		"500":   answerAll(http.StatusInternalServerError),
	} {
		t.Run(name, func(t *testing.T) { testBrokenWebhook(t, trial{backlog: 10_000, lasts: time.Minute}, harm) })
	}
}

func TestRateLimitedWebhookIsKeptNearItsLimit(t *testing.T) {
	t.Parallel()
	if testRateLimiter(t, 3000) < 30 {
		t.Error("want a rate near 50")
	}
}

func TestScheduleOfMinutesSurvivesRestarts(t *testing.T) {
	t.Parallel()
	w := newWorld(t, setup{config: bystander, queue: "retry: {max-attempts: 3, initial: 1m, multiplier: 1.5, max: 5m}"})
	w.hook.failPoison(http.StatusInternalServerError)
	h := w.start()
	w.insert("poison")

	for i, end := range []func(*host){(*host).kill, (*host).stop} {
		h.awaitMessages(1, "parked")
		throughout(t, 20*time.Second, "the message waits", func() bool { return w.hook.callCount() <= i+2 })
		end(h)
		h = w.start()
	}
	letter := w.takeDeadLetters(ordersQueue, 1)[0]
	w.wantSchedule("poison", 15*time.Second, time.Minute, 90*time.Second)
	w.wantHeaders(letter, map[string]string{"kz-attempts": "3", "x-original-exchange": eventsExchange, "x-original-routingKey": orderPlaced})
	for _, c := range w.hook.calls() {
		w.wantRequestHeaders(c, map[string]string{"kz-routing-key": orderPlaced})
	}
	// Dedup would hide a copy from the webhook, but not from the count of deliveries.
	if n := h.metric("kzhost_messages_total", `queue="bystander"`); n != 0 {
		t.Errorf("the other queue saw the message %d more times", n)
	}
}

func TestHealthyMessagesGetPastThousandsOfPoison(t *testing.T) {
	t.Parallel()
	testBurstOfPoison(t, 5000, "")
}
