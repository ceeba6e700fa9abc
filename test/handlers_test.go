package test

import (
	"net/http"
	"slices"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

// stream answers 200 with a body that never ends.
func (c call) stream(chunk int, pause time.Duration) int {
	for data := make([]byte, chunk); ; c.take(pause) {
		if _, err := c.response.Write(data); err != nil || http.NewResponseController(c.response).Flush() != nil {
			return noAnswer
		}
	}
}

func TestAnswerThatIsNoSuccessIsNeverCountedAsDone(t *testing.T) {
	t.Parallel()
	w := newWorld(t, setup{binary: fastBinary(t), queue: "timeout: 3s\nretry: {max-attempts: 1}\npause: false"})
	w.hook.answer(func(c call) int {
		switch c.id {
		case "redirect":
			c.response.Header().Set("Location", "/elsewhere")
			return http.StatusFound
		case "silence":
			c.hold(nil)
			return noAnswer
		case "torrent":
			return c.stream(mebibyte, 0)
		case "trickle":
			return c.stream(1, 100*time.Millisecond)
		}
		return http.StatusOK
	})
	h := w.start()
	reasons := map[string]string{"redirect": "302", "silence": "timeout", "torrent": "answer", "trickle": "timeout"}
	ids := w.insert("redirect", "silence", "torrent", "trickle")

	h.awaitWithinMemory(150*mebibyte, "all are dead", func() int { return len(ids) - w.depth(ordersDLQ) })
	for _, letter := range w.takeDeadLetters(ordersQueue, len(ids)) {
		w.wantReason(letter, reasons[letter.MessageId])
	}
	eventually(t, "the host has hung up on all", func() bool {
		return !slices.ContainsFunc(w.hook.calls(), func(c call) bool { return c.ended.IsZero() })
	})
	if done, calls := w.done(ordersQueue, ids...), w.hook.callCount(); done != 0 || calls != len(ids) {
		t.Errorf("%d are recorded as done, after %d calls", done, calls)
	}
	w.awaitHandled(w.insert("healthy")...)
}

func TestRetryAfterIsHonouredUpToAnHour(t *testing.T) {
	t.Parallel()
	w := newWorld(t, setup{})
	w.hook.answer(func(c call) int {
		if c.nth > 1 {
			return http.StatusOK
		}
		c.response.Header().Set("Retry-After", c.id)
		return http.StatusInternalServerError
	})
	w.start()
	w.insert("2", "999999999")

	w.awaitHandled("2")
	w.wantSchedule("2", patience, 2*time.Second)

	parked := w.takeMessages("orders.wait.1h", 1)[0]
	note, _ := parked.Headers["kz-parked"].(amqp.Table)
	dueAt, _ := note["due-at"].(int64)
	if wait := time.Until(time.UnixMilli(dueAt)); wait < 55*time.Minute || wait > time.Hour {
		t.Errorf("%q is due in %v, want an hour", parked.MessageId, wait)
	}
	if w.done(ordersQueue, parked.MessageId) != 0 {
		t.Error("it is recorded as done")
	}
	w.publish(parked.MessageId) // in place of the hour
}
