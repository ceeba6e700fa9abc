package test

import (
	"net/http"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/kzhost/kzhost/internal/testenv"
)

// repair is shorter than the time between two routine declarations, so a host
// that meets it has noticed the damage.
const repair = 15 * time.Second

func deleteQueue(name string) func(*amqp.Channel) error {
	return func(ch *amqp.Channel) error {
		_, err := ch.QueueDelete(name, false, false, false)
		return err
	}
}

func deleteExchange(name string) func(*amqp.Channel) error {
	return func(ch *amqp.Channel) error { return ch.ExchangeDelete(name, false, false) }
}

func TestDeletedTopologyIsDeclaredAgain(t *testing.T) {
	t.Parallel()
	for name, damage := range map[string]func(*amqp.Channel) error{
		"queue":           deleteQueue(ordersQueue),
		"events exchange": deleteExchange(eventsExchange),
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t, setup{})
			h := w.start()
			w.awaitDone(ordersQueue, w.insert("before")...)

			must(t, w.withChannel(damage))
			ids := w.insert(numbered("after", 20)...)
			within(t, repair, "events flow again", func() bool { return w.hook.unhandled(ids...) == 0 })
			h.awaitReady()
		})
	}
}

func TestDeadLetterOutlivesItsDeletedHome(t *testing.T) {
	t.Parallel()
	for name, damage := range map[string]func(*amqp.Channel) error{
		"queue":    deleteQueue(ordersDLQ),
		"exchange": deleteExchange("krizaka.dlx"),
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t, setup{})
			w.hook.answer(func(call) int { return http.StatusBadRequest })
			w.start()

			must(t, w.withChannel(damage))
			w.insert("poison")
			within(t, repair, "the dead letter has a home", func() bool { return w.depth(ordersDLQ) == 1 })
			w.takeDeadLetters(ordersQueue, 1)
			w.wantCalls(1, "poison")
		})
	}
}

func TestDeadLetterWaitsForRoomInAFullDLQ(t *testing.T) {
	t.Parallel()
	begin := func(t *testing.T) (*world, *host) {
		t.Parallel()
		w := newWorld(t, setup{})
		w.hook.answer(func(call) int { return http.StatusBadRequest })
		testenv.SetPolicy(t, w.brokerURL, "small", `^orders\.dlq$`, map[string]any{"max-length": 5, "overflow": "reject-publish"})
		h := w.start()
		w.fill(ordersDLQ)

		w.insert("poison")
		w.hook.awaitCall("poison", 1)
		throughout(t, 3*time.Second, "nothing counts as dead-lettered", func() bool { return h.messages("dead-lettered") == 0 })
		return w, h
	}
	makeRoom := func(w *world) {
		must(w.t, w.withChannel(func(ch *amqp.Channel) error {
			_, err := ch.QueuePurge(ordersDLQ, false)
			return err
		}))
	}

	t.Run("and is not called again", func(t *testing.T) {
		w, _ := begin(t)
		makeRoom(w)
		w.takeDeadLetters(ordersQueue, 1)
		w.wantCalls(1, "poison")
	})
	t.Run("and survives a crash", func(t *testing.T) {
		w, h := begin(t)
		h.kill()
		makeRoom(w)
		w.start()
		w.takeDeadLetters(ordersQueue, 1)
	})
}

// fill publishes to a queue until it refuses.
func (w *world) fill(queue string) {
	w.t.Helper()
	must(w.t, w.withChannel(func(ch *amqp.Channel) error {
		must(w.t, ch.Confirm(false))
		eventually(w.t, queue+" is full", func() bool {
			confirm, err := ch.PublishWithDeferredConfirm("", queue, false, false, amqp.Publishing{MessageId: "filler"})
			must(w.t, err)
			return !confirm.Wait()
		})
		return nil
	}))
}
