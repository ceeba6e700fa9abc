package test

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/kzhost/kzhost/internal/testenv"
)

// noPriority is how a test publishes a message with no priority under strictPriorities.
const noPriority = 4

// priorityWorld has a work queue and a DLQ that rank messages as RabbitMQ 4.3 does.
func priorityWorld(t *testing.T, queue string) *world {
	t.Helper()
	t.Parallel()
	w := newWorld(t, setup{binary: fastBinary(t)})
	w.declareQueue(ordersDLQ, amqp.Table{"x-queue-type": "classic", "x-max-priority": int64(9)})
	must(t, w.withChannel(func(ch *amqp.Channel) error {
		must(t, ch.ExchangeDeclare("krizaka.dlx", amqp.ExchangeDirect, true, false, false, false, nil))
		return ch.QueueBind(ordersDLQ, ordersDLQ, "krizaka.dlx", false, nil)
	}))
	w.configure("broker: {url: '"+strictPriorities().before(t, w.brokerURL)+"'}",
		"type: classic\narguments: {x-max-priority: 9}\ndead-letter: {declare: false}\n"+queue)
	w.mustRun("topology", "apply")
	return w
}

func TestDLQOfSpringsLettersIsReadWholeUnderStrictPriorities(t *testing.T) {
	w := priorityWorld(t, "")
	ids := w.dlqFill(3000)
	w.dlqWant(ids)
	w.dlqWant(ids)
	w.dlqSays(0, []string{"drop", "--all"}, "Dropped 3000")
}

func TestRoundSeesEveryOldLetterWhileSomeWithNoPriorityJumpTheQueue(t *testing.T) {
	w := priorityWorld(t, "")
	old := w.dlqFill(12)
	var seen []string
	_, err := w.operatorRound("read", func(id string) {
		if seen = append(seen, id); len(seen) <= 3 {
			letter := dlqKitLetter("new-"+id, "down")
			letter.Priority = noPriority
			w.dlqPut(letter)
		}
	})
	must(t, err)
	if seen = slices.DeleteFunc(seen, func(id string) bool { return !slices.Contains(old, id) }); !slices.Equal(seen, old) {
		t.Errorf("saw %v", seen)
	}
	w.takeDeadLetters(ordersQueue, 15)
}

func TestCopiesKeepTheirRankUnderStrictPriorities(t *testing.T) {
	w := priorityWorld(t, "concurrency: 1\nprefetch: 1\nretry: {initial: 2h, max: 2h}")
	w.hook.answer(func(c call) int {
		if strings.HasPrefix(c.id, "parked") {
			return http.StatusInternalServerError
		}
		return http.StatusBadRequest
	})
	h := w.start()
	send := func(id string, priority uint8) {
		must(t, w.withChannel(func(ch *amqp.Channel) error {
			return publishConfirmed(ch, orderPlaced, []amqp.Publishing{{MessageId: id, Priority: priority}})
		}))
	}
	for i, priority := range []uint8{0, noPriority} {
		name := []string{"-zero", "-none"}[i]
		send("dead"+name, priority)
		send("parked"+name, priority)
		h.awaitMessages(i+1, "parked")
	}
	h.stop()
	w.dlqWant([]string{"dead-zero", "dead-none"})

	// A wait queue sends a message back with the priority that it has there.
	for _, m := range w.takeMessages(ordersQueue+".wait.1h", 2) {
		if want := map[string]uint8{"parked-none": noPriority}[m.MessageId]; m.Priority != want {
			t.Errorf("%s is ranked at %d, want %d", m.MessageId, m.Priority, want)
		}
	}
	send("waiting", 0)
	w.dlqSays(0, []string{"replay", "--all"}, "Replayed 2")
	replayed := w.takeMessages(ordersQueue, 3)
	var order []string
	for _, m := range replayed {
		if order = append(order, m.MessageId); m.Headers["kz-priority"] != nil || m.Headers["kz-ref"] != nil {
			t.Errorf("%s kept %v", m.MessageId, m.Headers)
		}
	}
	if want := []string{"dead-none", "waiting", "dead-zero"}; !slices.Equal(order, want) {
		t.Errorf("the queue has %v, want %v", order, want)
	}
}

func TestExportedPermissionsSufficeWhereALookNeedsOne(t *testing.T) {
	t.Parallel()
	for _, version := range []string{"4.2.6", "4.2.7"} {
		t.Run(version, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t, setup{})
			user := w.topologyUser()
			configure := func(brokerURL string) {
				w.configure("broker: {url: '"+brokerURL+"', declare: false}\nqueues: [{name: unconsumed, bind: [evt.other]}, "+
					"{name: ordered, bind: [evt.order.placed], order-by: routing-key, webhook: '${WEBHOOK_URL}'}]", "")
			}
			permit := func(flags ...string) {
				text := w.mustRun(append([]string{"topology", "export"}, flags...)...)
				topologyAPI(t, http.MethodPost, "definitions", text)
				var definitions struct {
					Permissions []struct{ Configure, Write, Read string }
				}
				must(t, json.Unmarshal([]byte(text), &definitions))
				p := definitions.Permissions[0]
				patterns := map[string][]string{"4.2.6": {p.Configure}, "4.2.7": {p.Configure, p.Write, p.Read}}
				configure(guardedLooks(version, patterns[version]...).before(t, user))
			}
			configure(user)
			permit()
			if version == "4.2.6" {
				if r := w.run("status"); r.code != 1 || !strings.Contains(r.stderr, "topology export --rabbitmq 4.2.6") {
					t.Errorf("status does not say what to do: exit %d, %s", r.code, r.stderr)
				}
				permit("--rabbitmq", version)
			}

			w.hook.answer(func(c call) int {
				if c.queue == ordersQueue && c.nth == 1 {
					return http.StatusBadRequest
				}
				return http.StatusOK
			})
			h := w.start()
			w.awaitDone("ordered", w.insert("one")...)
			h.awaitMessages(1, "dead-lettered")
			w.mustRun("status")
			w.mustRun("trace", "one")
			w.dlqSays(0, []string{"replay", "--all"}, "Replayed 1")
			w.awaitDone(ordersQueue, "one")
		})
	}
}

func TestAQueueThatIsSlowToCountIsNotTakenForEmpty(t *testing.T) {
	const limited = "arguments: {x-max-length: 10}"
	w := dlqWorld(t, setup{queue: limited})
	ids := w.dlqFill(20)
	w.configure("broker: {url: '"+slowLeaders().before(t, w.brokerURL)+"'}", limited)
	w.dlqWant(ids)
	w.dlqSays(1, []string{"replay", "--all"}, "deletes the oldest")
	w.takeMessages(ordersQueue, 5)
	w.takeDeadLetters(ordersQueue, 15)
}

func TestReplayPushesNothingOutOfAQueueThatAPolicyLimits(t *testing.T) {
	w := dlqWorld(t, setup{config: "broker: {management-url: '" + testenv.ManagementURL(t) + "'}", queue: "type: classic"})
	testenv.SetPolicy(t, w.brokerURL, "short", "^orders$", map[string]any{"max-length": 10})
	w.dlqFill(20)
	w.dlqSays(1, []string{"replay", "--all"}, "deletes the oldest")
	w.takeMessages(ordersQueue, 5)
	must(t, w.withChannel(deleteQueue(ordersQueue)))
	w.dlqSays(1, []string{"replay", "--all"}, `"orders" is not on the broker`)
	w.mustRun("topology", "apply")
	w.takeDeadLetters(ordersQueue, 15)
}

func TestReplayGoesOnWithCareWhileTheManagementAPIIsAway(t *testing.T) {
	away := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusBadGateway) }))
	t.Cleanup(away.Close)
	w := dlqWorld(t, setup{queue: "type: classic"})
	w.configure("broker: {management-url: '"+away.URL+"'}", "type: classic")
	testenv.SetPolicy(t, w.brokerURL, "short", "^orders$", map[string]any{"max-length": 3})
	ids := w.dlqFill(20)
	w.dlqSays(1, []string{"replay", "--all"}, "Replayed 1 dead letter", "one at a time", "502 Bad Gateway")
	w.start()
	w.dlqSays(0, []string{"replay", "--all"}, "Replayed 19 dead letters", "Warning:", "502 Bad Gateway")
	w.awaitDone(ordersQueue, ids...)
}
