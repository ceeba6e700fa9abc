package test

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

const orderedQueue = "order-by: body:/account\n"

// inTurns returns the ids "account/n" of each account's events from n = first to last, interleaved.
func inTurns(accounts, first, last int) (ids []string) {
	for n := first; n <= last; n++ {
		for account := range accounts {
			ids = append(ids, fmt.Sprintf("%d/%04d", account, n))
		}
	}
	return ids
}

func accountOf(id string) string {
	account, _, _ := strings.Cut(id, "/")
	return account
}

func (w *world) publishInOrder(ids ...string) []string {
	w.t.Helper()
	messages := make([]amqp.Publishing, len(ids))
	for i, id := range ids {
		messages[i] = amqp.Publishing{MessageId: id, Body: fmt.Appendf(nil, `{"account": %q}`, accountOf(id))}
	}
	w.publishRaw(orderPlaced, messages...)
	return ids
}

// wantOrder checks that no call began before the account's previous event had
// succeeded, and that none came after a call for a later one.
func (w *world) wantOrder(ids []string) {
	w.t.Helper()
	lines := map[string][]string{}
	for _, id := range ids {
		lines[accountOf(id)] = append(lines[accountOf(id)], id)
	}
	succeededAt := map[string]time.Time{}
	for _, c := range w.hook.calls() {
		line := lines[accountOf(c.id)]
		if line == nil {
			continue
		}
		if len(line) > 1 && c.id == line[1] {
			if at := succeededAt[line[0]]; at.IsZero() || c.began.Before(at) {
				w.t.Fatalf("%s was called before %s had succeeded", c.id, line[0])
			}
			lines[accountOf(c.id)] = line[1:]
		} else if c.id != line[0] {
			w.t.Fatalf("%s was called in the turn of %s", c.id, line[0])
		}
		if c.succeeded() {
			succeededAt[c.id] = c.ended
		}
	}
}

// failAtRandom has one call in ten fail, but no message as often as it has attempts.
func (h *webhook) failAtRandom() {
	var mu sync.Mutex
	random := rand.New(rand.NewPCG(1, 2))
	h.answer(func(c call) int {
		mu.Lock()
		fails, takes := random.IntN(10) == 0, time.Duration(random.IntN(5))*time.Millisecond
		mu.Unlock()
		if c.take(takes); fails && c.nth < 3 {
			return http.StatusInternalServerError
		}
		return http.StatusOK
	})
}

// serving returns the host that made the latest call.
func (w *world) serving() *host {
	w.t.Helper()
	eventually(w.t, "a host calls", func() bool { return w.hook.callCount() > 0 })
	calls := w.hook.calls()
	return w.hosts[slices.IndexFunc(w.hosts, func(h *host) bool { return h.name == calls[len(calls)-1].host })]
}

func TestAWaitingMessageBlocksItsKeyAlone(t *testing.T) {
	t.Parallel()
	// On any other queue, a wait of a minute would be spent in the broker.
	w := newWorld(t, setup{queue: orderedQueue + "concurrency: 2\nprefetch: 8\nretry: {max-attempts: 2, initial: 1m, max: 1m}"})
	w.hook.answer(func(c call) int {
		switch c.id {
		case "stuck/1":
			return http.StatusInternalServerError
		case "poisoned/1":
			return http.StatusUnprocessableEntity
		}
		return http.StatusOK
	})
	h := w.start()
	w.publishInOrder("stuck/1", "stuck/2", "poisoned/1", "poisoned/2")
	flowing := w.publishInOrder(inTurns(3, 1, 20)...)

	w.awaitHandled(append(flowing, "poisoned/2")...)
	w.takeDeadLetters(ordersQueue, 1)
	w.wantCalls(0, "stuck/2")
	if n := h.messages("parked"); n != 0 {
		t.Errorf("%d messages were parked", n)
	}

	h.stop()
	w.hook.answer(func(call) int { return http.StatusOK })
	w.start()
	w.awaitHandled("stuck/1", "stuck/2")
	if first, second := w.hook.awaitCall("stuck/1", 2), w.hook.awaitCall("stuck/2", 1); second.began.Before(first.ended) {
		t.Error("the second overtook the first")
	}
}

func TestKeysRunInParallel(t *testing.T) {
	t.Parallel()
	w := newWorld(t, setup{queue: orderedQueue})
	h := w.start()
	h.warmUp()
	release, before := make(chan struct{}), w.hook.callCount()
	w.hook.answer(func(c call) int { c.hold(release); return http.StatusOK })
	ids := w.publishInOrder(inTurns(20, 1, 3)...)
	eventually(t, "each key has a call open", func() bool { return w.hook.callCount() >= before+20 })
	close(release)
	w.awaitHandled(ids...)
	w.wantOrder(ids)
}

func TestOrderIsKeptAsHostsHandOver(t *testing.T) {
	t.Parallel()
	for _, store := range []string{"postgres", "none"} {
		t.Run(store, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t, setup{queue: orderedQueue + "retry: {initial: 20ms}\ndedup: {store: " + store + "}"})
			w.hook.failAtRandom()
			w.start()
			w.start()
			ids := w.publishInOrder(inTurns(10, 1, 60)...)

			first := w.serving()
			if i := slices.IndexFunc(w.hook.calls(), func(c call) bool { return c.host != first.name }); i >= 0 {
				t.Error("two hosts served the queue at once")
			}
			first.stop()
			ids = append(ids, w.publishInOrder(inTurns(10, 61, 70)...)...)
			w.awaitHandled(ids...)
			w.wantOrder(ids)
		})
	}
}

func TestPoisonThatMeetsAnOutageDoesNotStallAnOrderedQueue(t *testing.T) {
	t.Parallel()
	w := newWorld(t, setup{queue: orderedQueue + briefRetry + "prefetch: 64"})
	answerAll(http.StatusServiceUnavailable)(w.hook)
	h := w.start()
	ids := inTurns(20, 1, 1)
	for n := range 100 { // enough to fill the prefetch
		ids = append(ids, fmt.Sprintf("poison/%04d", n))
	}
	w.publishInOrder(ids...)
	eventually(t, "the handler is paused", h.paused)
	w.hook.awaitCall("poison/0000", 1)

	w.hook.answer(func(c call) int {
		if c.id == "poison/0000" {
			return http.StatusInternalServerError
		}
		return http.StatusOK
	})
	w.takeDeadLetters(ordersQueue, 1)
	w.awaitHandled(ids[21:]...)
}
