package test

import (
	"errors"
	"io"
	"net/http"
	"os"
	"strconv"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

// reply answers a call with a body, and returns the status for the script to return.
func (c call) reply(status int, contentType, body string) int {
	c.response.Header().Set("Content-Type", contentType)
	c.response.WriteHeader(status)
	_, _ = io.WriteString(c.response, body) // the host may hang up on a long one
	return noAnswer
}

func TestFailingMessageFollowsTheKitsScheduleIntoTheDLQ(t *testing.T) {
	t.Parallel()
	w := newWorld(t, setup{})
	const problem = `{"code": "ledger-closed", "detail": "It is Sunday.", "requestId": "r-17"}`
	w.hook.answer(func(c call) int { return c.reply(http.StatusInternalServerError, "application/problem+json", problem) })
	w.start()
	w.insert("poison")

	letter := w.takeDeadLetters(ordersQueue, 1)[0]
	w.wantSchedule("poison", 5*time.Second, 500*time.Millisecond, time.Second, 2*time.Second, 4*time.Second)
	w.wantReason(letter, "500", "ledger-closed", "It is Sunday.", "r-17")
	w.wantHeaders(letter, map[string]string{
		"x-exception-stacktrace": "HTTP 500 Internal Server Error\n" + problem,
		"x-original-exchange":    eventsExchange,
		"x-original-routingKey":  orderPlaced,
		"kz-attempts":            "5",
		"kz-type":                orderPlaced,
		"kz-producer":            "shop",
	})
	stamp, _ := letter.Headers["kz-failed-at"].(string)
	failedAt, err := time.Parse(time.RFC3339, stamp)
	if err != nil || failedAt.Before(w.hook.awaitCall("poison", 5).began) || failedAt.After(time.Now()) {
		t.Errorf("kz-failed-at is %q", stamp)
	}
	if letter.MessageId != "poison" || string(letter.Body) != `{"order": "poison"}` || letter.DeliveryMode != amqp.Persistent {
		t.Errorf("got %+v", letter)
	}
	if w.done(ordersQueue, "poison") != 0 {
		t.Error("it is recorded as done, so a replay would be dropped")
	}
}

func TestPermanentFailureIsNotRetried(t *testing.T) {
	t.Parallel()
	w := newWorld(t, setup{})
	w.hook.answer(func(c call) int {
		status, _ := strconv.Atoi(c.id)
		return status
	})
	w.start()
	ids := w.insert("400", "413", "415", "422")

	for _, letter := range w.takeDeadLetters(ordersQueue, len(ids)) {
		w.wantReason(letter, letter.MessageId)
		w.wantHeaders(letter, map[string]string{"kz-attempts": "1"})
	}
	w.wantCalls(1, ids...)
}

func TestAwkwardDeadLettersArriveOnceAndOutliveListing(t *testing.T) {
	t.Parallel()
	const lifetime = 5 * time.Second
	w := newWorld(t, setup{
		binary: fastBinary(t),
		config: "queues: [{name: bystander, bind: [evt.other]}]",
		queue:  "retry: {max-attempts: 2}\npause: false\nprefetch: 1\nconcurrency: 1", // no room to wait, so each passes through a wait queue
	})
	w.hook.answer(func(c call) int {
		return c.reply(http.StatusInternalServerError, "text/plain", strings.Repeat("e", mebibyte))
	})
	h := w.start()
	broker, err := amqp.ParseURI(w.brokerURL)
	must(t, err)
	bulk := strings.Repeat("h", 100<<10)
	w.publishRaw(orderPlaced,
		amqp.Publishing{MessageId: "expiring", Expiration: strconv.FormatInt(lifetime.Milliseconds(), 10)},
		amqp.Publishing{MessageId: "copied", Headers: amqp.Table{"CC": []any{"bystander", "bystander.dlq"}}},
		amqp.Publishing{MessageId: "signed", UserId: broker.Username},
		amqp.Publishing{MessageId: "bulky", Headers: amqp.Table{"bulk": bulk}},
	)
	ids := []string{"expiring", "copied", "signed", "bulky"}
	h.awaitMessages(len(ids), "dead-lettered")
	throughout(t, lifetime, "none expires", func() bool { return w.depth(ordersDLQ) == len(ids) })

	for look := range 30 {
		if listed := strings.Count(w.mustRun("dlq", "list", "--json", ordersQueue), "\n"); listed != len(ids) {
			t.Fatalf("look %d shows %d dead letters, want %d", look+1, listed, len(ids))
		}
	}
	for _, letter := range w.takeDeadLetters(ordersQueue, len(ids)) {
		w.wantReason(letter, "500")
		w.wantHeaders(letter, map[string]string{"x-original-exchange": eventsExchange, "x-original-routingKey": orderPlaced})
		if letter.Expiration != "" || letter.UserId != "" {
			t.Errorf("%q kept the expiration %q or the user %q", letter.MessageId, letter.Expiration, letter.UserId)
		}
		if letter.MessageId == "bulky" {
			w.wantHeaders(letter, map[string]string{"bulk": bulk})
		}
	}
	if strays := w.depth("bystander") + w.depth("bystander.dlq"); strays != 0 {
		t.Errorf("%d copies reached another queue", strays)
	}
	w.wantCalls(2, ids...)
}

func TestListingIntoAClosedPipeLosesNoDeadLetter(t *testing.T) {
	t.Parallel()
	w := newWorld(t, setup{binary: fastBinary(t)})
	answerAll(http.StatusBadRequest)(w.hook)
	w.start()
	ids := w.insert(numbered("order", 10)...)
	eventually(t, "they are dead-lettered", func() bool { return w.depth(ordersDLQ) == len(ids) })
	for range 25 { // past RabbitMQ 4's delivery limit
		reader, writer, err := os.Pipe()
		must(t, errors.Join(err, reader.Close()))
		cmd := w.command(t.Context(), "command", "dlq", "list", ordersQueue, "--json")
		cmd.Stdout = writer
		if cmd.Run() == nil {
			t.Fatal("it wrote to a closed pipe")
		}
		must(t, writer.Close())
	}
	w.takeDeadLetters(ordersQueue, len(ids))
}
