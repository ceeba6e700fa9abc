//go:build faults

package test

import (
	"net/http"
	"testing"
	"time"
)

// bystander is a second queue that gets the same events and the same webhook.
const bystander = `queues: [{name: bystander, bind: [evt.order.placed], webhook: "${WEBHOOK_URL}"}]`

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
