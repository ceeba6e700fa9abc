package test

import (
	"bufio"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode"

	amqp "github.com/rabbitmq/amqp091-go"
)

// dlqWorld returns a world with its topology declared and no host running.
func dlqWorld(t *testing.T, s setup) *world {
	t.Helper()
	t.Parallel()
	s.binary = fastBinary(t)
	w := newWorld(t, s)
	w.mustRun("topology", "apply")
	return w
}

// dlqKitLetter returns a dead letter as Spring's RepublishMessageRecoverer writes it.
func dlqKitLetter(id, reason string) amqp.Publishing {
	return amqp.Publishing{MessageId: id, Body: fmt.Appendf(nil, `{"order": %q}`, id), Headers: amqp.Table{
		"x-exception-message":    reason,
		"x-exception-stacktrace": "java.lang.IllegalStateException: " + reason + "\n\tat Orders.handle(Orders.java:17)",
		"x-original-exchange":    eventsExchange,
		"x-original-routingKey":  orderPlaced,
	}}
}

// dlqLetterAt returns a dead letter that says when it failed, as kzhost's do.
func dlqLetterAt(id, reason, failedAt string) amqp.Publishing {
	letter := dlqKitLetter(id, reason)
	letter.Headers["kz-failed-at"] = failedAt
	return letter
}

// dlqPut publishes straight to the DLQ. The audit knows nothing of these letters.
func (w *world) dlqPut(letters ...amqp.Publishing) {
	w.t.Helper()
	must(w.t, w.withChannel(func(ch *amqp.Channel) error {
		if err := ch.QueueBind(ordersDLQ, "straight", eventsExchange, false, nil); err != nil {
			return err
		}
		return publishConfirmed(ch, "straight", letters)
	}))
}

// dlqFill puts n of the kit's letters in the DLQ, of two causes by turns, and returns their ids.
func (w *world) dlqFill(n int) []string {
	w.t.Helper()
	ids, letters := numbered("order", n), make([]amqp.Publishing, n)
	for i, id := range ids {
		letters[i] = dlqKitLetter(id, []string{"no stock for ", "timeout after 30s on "}[i%2]+id)
	}
	w.dlqPut(letters...)
	return ids
}

// dlqIDs returns the ids that `dlq list` prints.
func (w *world) dlqIDs(filter ...string) (ids []string) {
	w.t.Helper()
	for line := range strings.Lines(w.mustRun(append([]string{"dlq", "list", ordersQueue, "--json"}, filter...)...)) {
		var letter struct{ ID string }
		must(w.t, json.Unmarshal([]byte(line), &letter))
		ids = append(ids, letter.ID)
	}
	return ids
}

func (w *world) dlqWant(ids []string, filter ...string) {
	w.t.Helper()
	if got := w.dlqIDs(filter...); !slices.Equal(got, ids) {
		w.t.Fatalf("%q lists %d letters, %.200s; want %d, %.200s", filter, len(got), fmt.Sprint(got), len(ids), fmt.Sprint(ids))
	}
}

// dlqSays runs a dlq command on the orders queue, and checks its exit code and parts of its output.
func (w *world) dlqSays(code int, args []string, parts ...string) {
	w.t.Helper()
	r := w.run(slices.Concat([]string{"dlq", args[0], ordersQueue}, args[1:])...)
	output := r.stdout + r.stderr
	if r.code != code || slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(output, part) }) {
		w.t.Fatalf("%q: want exit %d with %q, got %d:\n%.2000s", args, code, parts, r.code, output)
	}
}

func TestDLQFiltersPickTheirLettersAndKeepTheOrder(t *testing.T) {
	for _, kind := range []string{"quorum", "classic"} {
		t.Run(kind, func(t *testing.T) {
			w := dlqWorld(t, setup{queue: "type: " + kind + "\nmessage-id: body:/order"})
			ids := w.dlqFill(40)
			ours := dlqKitLetter("refund", "HTTP 500")
			ours.MessageId, ours.Priority = "not its id", 9 // a quorum queue would serve it first, were there others
			ours.Headers["kz-type"], ours.Headers["kz-correlation-id"] = "evt.refund.made", "c-7"
			ours.Headers["kz-failed-at"] = "2026-03-01T14:00:00Z"
			w.dlqPut(ours)
			all := w.dlqIDs()
			if len(all) != 41 || !slices.Equal(slices.DeleteFunc(slices.Clone(all), func(id string) bool { return id == "refund" }), ids) {
				t.Fatal("listed", all)
			}

			for _, filter := range [][]string{
				{"--id", "refund"}, {"--type", "evt.refund.*"}, {"--reason", "http 5"}, {"--group", "HTTP 500"}, {"--correlation-id", "c-7"},
				{"--where", "body:/order=refund"}, {"--where", "header:kz-type=evt.refund.made"}, {"--since", "2026-03-01"}, {"--until", "2026-03-01 14:00"},
			} {
				w.dlqWant([]string{"refund"}, filter...)
			}
			w.dlqWant(nil, "--since", "2026-03-02")
			w.dlqWant(nil, "--group", "no stock")
			w.dlqWant([]string{"order-1", "order-3"}, "--group", "no stock for *", "--limit", "2")
			w.dlqSays(0, []string{"summary"}, "20  ", "no stock for *\n", "timeout after * on *\n", "41 dead letters")
			w.dlqSays(0, []string{"export", "--id", "refund"}, `"priority":{"type":"uint8","value":"9"}`)
			w.dlqWant(all)

			w.dlqSays(0, []string{"drop", "--id", "refund"}, "Dropped 1 dead letter.")
			w.dlqSays(0, []string{"drop", "--reason", "timeout", "--limit", "2"}, "Dropped 2 ")
			w.dlqSays(0, []string{"drop", "--all", "--limit", "3"}, "Dropped 3 ")
			w.dlqWant(ids[5:])
			w.takeDeadLetters(ordersQueue, 35)
		})
	}
}

func TestDLQReplayReachesItsQueueAloneAsIfNew(t *testing.T) {
	w := dlqWorld(t, setup{config: "queues: [{name: bystander, bind: [evt.order.placed]}]"})
	// The broker dead-letters one as it comes, and one that is back from a wait queue.
	w.publishRaw(orderPlaced, amqp.Publishing{MessageId: "rejected"})
	must(t, w.withChannel(func(ch *amqp.Channel) error {
		note := amqp.Table{"queue": ordersQueue, "exchange": eventsExchange, "routing-key": orderPlaced, "attempts": int64(3), "tries": int64(3)}
		must(t, ch.Publish("", ordersQueue, false, false, amqp.Publishing{MessageId: "parked", Headers: amqp.Table{"kz-parked": note}}))
		for _, m := range w.dlqAwait(ch, ordersQueue, 2) {
			must(t, m.Reject(false))
		}
		eventually(t, "the broker dead-letters them", func() bool { return w.depth(ordersDLQ) == 2 })
		return nil
	}))
	w.dlqPut(dlqKitLetter("kit", "no stock"))
	w.hook.answer(func(c call) int {
		if c.id == "ours" && c.nth == 1 {
			return http.StatusBadRequest
		}
		return http.StatusOK
	})
	w.start()
	w.publish("ours")
	eventually(t, "it is dead-lettered", func() bool { return w.depth(ordersDLQ) == 4 })
	for range 2 { // the second time x-death is gone
		w.dlqWant([]string{"rejected", "parked"}, "--group", "dead-lettered by the broker: rejected", "--type", orderPlaced, "--since", "1h")
	}

	w.dlqSays(0, []string{"replay", "--all"}, "Replayed 4 ")
	for id, nth := range map[string]int{"rejected": 1, "parked": 1, "kit": 1, "ours": 2} {
		c := w.hook.awaitCall(id, nth)
		w.wantRequestHeaders(c, map[string]string{"kz-routing-key": orderPlaced, "kz-attempt": "1"})
		for name := range c.header {
			if name := strings.ToLower(name); strings.HasPrefix(name, "kz-header-") {
				t.Errorf("the handler of %s was shown %s", id, name)
			}
		}
	}
	if n := w.depth("bystander"); n != 2 {
		t.Errorf("the other queue has %d messages, want the 2 that were published", n)
	}
}

// dlqAwait returns n messages of a queue, unacked.
func (w *world) dlqAwait(ch *amqp.Channel, queue string, n int) (messages []amqp.Delivery) {
	eventually(w.t, "the messages arrive", func() bool {
		m, ok, err := ch.Get(queue, false)
		if must(w.t, err); ok {
			messages = append(messages, m)
		}
		return len(messages) == n
	})
	return messages
}

func TestDLQReplayLeavesWhatIsDoneUnlessForced(t *testing.T) {
	w := dlqWorld(t, setup{})
	w.dlqFill(3)
	w.exec(`INSERT INTO processed_messages (consumer, message_id) VALUES ('orders', 'order-2'), ('another', 'order-2'), ('another', 'order-3')`)
	w.start()

	w.dlqSays(0, []string{"replay", "--all", "--force", "--dry-run"}, "Would replay 3 ")
	w.dlqSays(1, []string{"replay", "--all"}, "Replayed 2 ", "recorded as done: 1 dead letter (order-2)", "--force")
	w.dlqWant([]string{"order-2"})
	w.dlqSays(0, []string{"replay", "--all", "--force"}, "Replayed 1 ")
	w.awaitHandled("order-1", "order-2", "order-3")
	if w.done("another", "order-2", "order-3") != 2 {
		t.Error("another consumer's record was deleted")
	}
}

func TestDLQReplayKeepsWhatItsQueueDoesNotTake(t *testing.T) {
	w := dlqWorld(t, setup{queue: "type: classic\narguments: {x-max-length: 5, x-overflow: reject-publish}\ndead-letter: {type: quorum}"})
	ids := w.dlqFill(30)
	w.dlqSays(1, []string{"replay", "--all"}, "Replayed 5 ", "full")
	w.dlqWant(ids[5:])

	must(t, w.withChannel(func(ch *amqp.Channel) error {
		_, err := ch.QueueDelete(ordersQueue, false, false, false)
		return err
	}))
	w.dlqSays(1, []string{"replay", "--all"}, "Replayed 0 ", "declares")
	w.dlqWant(ids[5:])
	w.takeDeadLetters(ordersQueue, 25)
}

func TestDLQSlowReplayWaitsWithNothingInHand(t *testing.T) {
	w := dlqWorld(t, setup{})
	ids := w.dlqFill(10)
	replay := w.command(t.Context(), "command", "dlq", "replay", ordersQueue, "--all", "--rate", "1/h")
	var output strings.Builder
	replay.Stdout = &output
	must(t, replay.Start())
	resting := func() bool { return w.depth(ordersQueue) == 1 && w.depth(ordersDLQ) == 9 }
	eventually(t, "the first is replayed", resting)
	w.dlqSays(1, []string{"list"}, "someone else is reading it")
	if !resting() {
		t.Error("it did not keep to its rate, or holds a letter")
	}

	must(t, replay.Process.Signal(os.Interrupt))
	if replay.Wait() == nil || output.String() != "Replayed 1 dead letter.\n" {
		t.Errorf("after an interrupt: %s, %q", replay.ProcessState, &output)
	}
	w.dlqWant(ids[1:])
	w.takeDeadLetters(ordersQueue, 9)
}

func TestDLQReaderThatIsBlockedOnItsOutputHoldsNothing(t *testing.T) {
	w := dlqWorld(t, setup{})
	ids := w.dlqFill(1000) // more than a pipe holds
	export := w.command(t.Context(), "command", "dlq", "export", ordersQueue)
	pipe, err := export.StdoutPipe()
	must(t, err)
	must(t, export.Start())
	_, err = bufio.NewReader(pipe).ReadString('\n')
	must(t, err)

	w.dlqWant(ids)
	must(t, pipe.Close())
	if export.Wait() == nil {
		t.Error("it was not blocked")
	}
	w.takeDeadLetters(ordersQueue, len(ids))
}

// dlqKillInHand starts a dlq command, and kills it once it is taking letters, or has ended.
func (w *world) dlqKillInHand(delay time.Duration, args ...string) (killed bool) {
	cmd := w.command(w.t.Context(), "command", append([]string{"dlq"}, args...)...)
	must(w.t, cmd.Start())
	ended := make(chan bool, 1)
	go func() { ended <- cmd.Wait() == nil }()
	for len(ended) == 0 {
		if q, _ := w.inspect(ordersDLQ); q.Consumers > 0 {
			time.Sleep(delay)
			_ = cmd.Process.Kill() // it may have ended
			break
		}
	}
	<-ended
	eventually(w.t, "the broker notices", func() bool {
		q, _ := w.inspect(ordersDLQ)
		return q.Consumers == 0
	})
	return !cmd.ProcessState.Exited()
}

func TestDLQLosesNothingWhenReadersAndReplaysAreKilled(t *testing.T) {
	w := dlqWorld(t, setup{})
	ids := w.dlqFill(2000)
	for try, kills := 0, 0; kills < 30; try++ { // past RabbitMQ 4's delivery limit
		if w.dlqKillInHand(time.Duration(try%10)*2*time.Millisecond, "summary", ordersQueue) {
			kills++
		} else if try > 100 {
			t.Fatal("the readers end before they can be killed")
		}
	}
	for try := range 10 {
		w.dlqKillInHand(time.Duration(try)*5*time.Millisecond, "replay", ordersQueue, "--reason", "timeout")
	}
	w.start()
	// A kill can leave a letter twice, and the second is then done.
	eventually(t, "every letter is replayed", func() bool {
		w.run("dlq", "replay", ordersQueue, "--all")
		return w.hook.unhandled(ids...) == 0
	})
	w.wantCalls(1, ids...)
	w.mustRun("dlq", "drop", ordersQueue, "--all")
}

func TestDLQExportKeepsEverythingAndFeedsAPlugin(t *testing.T) {
	t.Parallel()
	echo := build(t, "dlq-command.wasm", []string{"GOOS=wasip1", "GOARCH=wasm"}, "../internal/wasm/testdata/command")
	w := newWorld(t, setup{binary: fastBinary(t), config: fmt.Sprintf(`
queues:
  - name: routed
    bind: [evt.mail.sent]
    message-id: header:ref
    routes: [{match: "evt.mail.*", webhook: "${WEBHOOK_URL}"}, {match: "evt.order.*", wasm: %q}]`, echo)})
	w.mustRun("topology", "apply")
	const control = "\x1b[2J\u009b\r\a"
	odd := dlqKitLetter("id"+control, "reason"+control)
	odd.Body = []byte("\xff\x00 raw" + control)
	odd.Headers["kz-type"], odd.Headers["ref"], odd.Headers["name"+control] = "environment", []byte("r\xff"), control
	odd.Headers["nested"] = amqp.Table{"list": []any{int64(1) << 60, true, nil}, "at": time.Unix(1e9, 0), "price": amqp.Decimal{Scale: 2, Value: 150}}
	mail, stray := dlqKitLetter("mail", "down"), dlqKitLetter("stray", "down")
	mail.Headers["x-original-routingKey"], stray.Headers["x-original-routingKey"] = "evt.mail.sent", "evt.other"
	stray.Headers["x-exception-stacktrace"] = strings.Repeat("s", 126<<10) // leaves no reserve in its frame
	w.dlqPut(odd, mail, stray)

	w.dlqSays(0, []string{"export"},
		`"body":"/wAgcmF3G1sySsKbDQc=","bodyEncoding":"base64"`,
		`"ref":{"type":"bytes","value":"cv8=","encoding":"base64"}`,
		`"items":[{"type":"int64","value":"1152921504606846976"},{"type":"bool","value":"true"},{"type":"null","value":""}]`,
		`"at":{"type":"timestamp","value":"2001-09-09T01:46:40Z"}`, `"price":{"type":"decimal"`)
	must(t, os.WriteFile(filepath.Join(w.dir, "dead.jsonl"), []byte(w.mustRun("dlq", "export", ordersQueue)), 0o600))
	invoked := w.run("plugin", "invoke", "--file", "dead.jsonl")
	sampled := w.run("plugin", "invoke", "--type", "evt.order.x", "--id", "s1", "{}").stdout + w.run("plugin", "invoke", "{}").stdout
	for _, want := range []string{" raw", `KZ_ID=r\xff`, "KZ_ROUTING_KEY=" + orderPlaced, "skipped: evt.mail.sent", "permanent: evt.other", "done: evt.order.x s1", "done: evt.order.sample"} {
		if !strings.Contains(invoked.stdout+sampled, want) {
			t.Errorf("no %q in:\n%s%s%s", want, invoked.stdout, invoked.stderr, sampled)
		}
	}

	output := invoked.stdout
	for _, command := range []string{"summary", "list", "show"} {
		output += w.mustRun("dlq", command, ordersQueue) + w.mustRun("dlq", command, ordersQueue, "--json")
	}
	if i := strings.IndexFunc(output, func(r rune) bool { return unicode.IsControl(r) && r != '\n' && r != '\t' }); i >= 0 {
		t.Errorf("a control character reaches the terminal: %.60q", output[i:])
	}
	w.takeDeadLetters(ordersQueue, 3)
}

func TestDLQUserWhoMayNotDeclareIsToldWhatIsMissing(t *testing.T) {
	w := dlqWorld(t, setup{})
	ids := w.dlqFill(3)
	user, err := url.Parse(w.topologyUser())
	must(t, err)
	w.configure("broker: {url: '"+user.String()+"'}", "")
	permit := func(write string) {
		topologyAPI(t, http.MethodPut, "permissions"+user.Path+"/"+user.User.Username(), `{"configure": "^$", "read": ".*", "write": "`+write+`"}`)
	}
	permit("^$")
	w.dlqSays(1, []string{"list"}, "write permission on amq.default")
	permit("^amq.default$")
	w.dlqSays(1, []string{"list"}, `"orders.dlq.lock"`, "topology export")
	must(t, w.withChannel(func(ch *amqp.Channel) error {
		if w.dlqAwait(ch, ordersDLQ, 1)[0].Redelivered {
			t.Error("a read that could not work took a letter")
		}
		return nil
	}))

	w.declareQueue(ordersDLQ+".lock", amqp.Table{"x-queue-type": "classic"})
	w.dlqSays(0, []string{"list"}, ids...)
	w.takeDeadLetters(ordersQueue, len(ids))
}

func TestDLQExamplesRun(t *testing.T) {
	w := dlqWorld(t, setup{})
	w.dlqFill(4)
	w.dlqPut(dlqKitLetter("order-1234", "HTTP 500"))
	for line := range strings.Lines(strings.Join(examples(t, "docs/dead-letters.md", "sh", 1), "")) {
		line, _, _ = strings.Cut(line, "#")
		var args []string
		for _, word := range regexp.MustCompile(`'[^']*'|\S+`).FindAllString(line, -1)[1:] {
			args = append(args, strings.Trim(word, "'"))
		}
		if output := w.mustRun(args...); strings.HasPrefix(output, "No dead") {
			t.Errorf("%s: %s", line, output)
		}
	}
	w.dlqWant([]string{"order-2", "order-4"})
	w.takeDeadLetters(ordersQueue, 2)
}
