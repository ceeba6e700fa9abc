package test

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"fmt"
	"hash/crc32"
	"maps"
	"net"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
)

// startReceiver runs a server from testdata/receivers, once its packages are installed in the world's folder.
func (w *world) startReceiver(script string) (receiver *host, url string) {
	w.t.Helper()
	e := &exampleRun{world: w, addr: reserveAddress(w.t)}
	_, port, _ := net.SplitHostPort(e.addr)
	e.env = []string{"PORT=" + port}
	return e.startProgram("node " + script), "http://" + e.addr
}

// testimony returns the line that the witness plugin must log for a shape.
func (s shape) testimony() string {
	return fmt.Sprintf("saw %s %x %s %s %s %s %s %s %s", s.key(), crc32.ChecksumIEEE(s.sent.Body), s.meant, s.sent.CorrelationId,
		s.sent.ReplyTo, s.sent.Type, s.sent.AppId, s.want["kz-property-priority"], s.want["kz-header-price"])
}

func (w *world) callsWithKey(queue, key string) []call {
	return slices.DeleteFunc(w.hook.calls(), func(c call) bool { return c.queue != queue || c.header.Get("kz-routing-key") != key })
}

// Each message fails once, is given up on in its second attempt, and is done after a replay.
// The orders queue retries in the process. The others have no room for that, so they park.
func TestEachPublishersMessageIsTheSameAllTheWayRound(t *testing.T) {
	t.Parallel()
	w := newWorld(t, setup{binary: fastBinary(t)})
	must(t, os.CopyFS(w.dir, os.DirFS("testdata/receivers")))
	(&exampleRun{world: w}).do("npm ci --prefer-offline --no-audit --no-fund --no-update-notifier --ignore-scripts")
	express, expressURL := w.startReceiver("express.js")
	fastify, fastifyURL := w.startReceiver("fastify.js")
	configure := func(accept bool) {
		const failing = `bind: ["evt.#"], retry: {initial: 10ms}, pause: false`
		w.configure(fmt.Sprintf(`queues:
- {name: parking, %[1]s, prefetch: 1, concurrency: 1, webhook: "${WEBHOOK_URL}"}
- {name: plugin, %[1]s, prefetch: 1, concurrency: 1, wasm: {path: %[2]q, config: {accept: "%[3]t"}}}
- {name: express, bind: [evt.json.*], webhook: %[4]q}
- {name: fastify, bind: [evt.json.*], webhook: %[5]q}`, failing, plugin(t, "witness"), accept, expressURL, fastifyURL), "{"+failing+"}")
	}
	configure(false)
	w.hook.answer(func(c call) int {
		if c.attempt == 1 {
			return http.StatusInternalServerError
		}
		return http.StatusUnprocessableEntity
	})
	first := w.start()
	shapes, failingQueues := publishersShapes(), []string{ordersQueue, "parking", "plugin"}
	for _, s := range shapes {
		w.publishRaw(s.key(), s.sent)
	}
	first.awaitMessages(len(failingQueues)*len(shapes), "dead-lettered")
	if parked := first.messages("parked"); parked < 2*len(shapes) {
		t.Errorf("only %d were parked", parked)
	}
	parsed := slices.DeleteFunc(slices.Clone(shapes), func(s shape) bool { return s.meant == "" })
	first.awaitMessages(2*len(parsed), "done")
	first.stop()

	configure(true)
	w.hook.answer(func(call) int { return http.StatusOK })
	w.writeFile("dead.jsonl", w.mustRun("dlq", "export", "plugin"))
	invoked := w.mustRun("plugin", "invoke", "plugin", "--file", "dead.jsonl")
	second := w.start()
	for _, queue := range failingQueues {
		w.mustRun("dlq", "replay", queue, "--all")
	}
	second.awaitMessages(len(failingQueues)*len(shapes), "done")

	for _, s := range shapes {
		want := map[string]string{}
		for _, name := range describingHeaders {
			want[name] = ""
		}
		maps.Copy(want, s.want)
		calls := slices.Concat(w.callsWithKey(ordersQueue, s.key()), w.callsWithKey("parking", s.key()))
		for _, c := range calls {
			c.id = s.name
			w.wantRequestHeaders(c, want)
			if !bytes.Equal(c.body, s.sent.Body) {
				t.Errorf("%s: the body arrived as %q", s.name, c.body)
			}
		}
		if seen := len(first.logged(s.testimony())) + len(second.logged(s.testimony())); len(calls) != 2*3 || seen != 3 {
			t.Errorf("%s: the webhooks had %d calls, and the plugin logged %q %d times", s.name, len(calls), s.testimony(), seen)
		}
		if !strings.Contains(invoked, strings.TrimSpace(s.testimony())) {
			t.Errorf("%s: `plugin invoke` did not log %q:\n%s", s.name, s.testimony(), invoked)
		}
	}
	for _, s := range parsed {
		for _, receiver := range []*host{express, fastify} {
			eventually(t, receiver.name+" prints what it parsed of "+s.name, func() bool {
				return strings.Contains(receiver.log.String(), s.key()+" "+s.meant+"\n")
			})
		}
	}
}

// encodedCopies returns one JSON text as four publishers might send it.
func encodedCopies(text string) []amqp.Publishing {
	utf16 := []byte("\xff\xfe")
	for _, ascii := range []byte(text) {
		utf16 = append(utf16, ascii, 0)
	}
	return []amqp.Publishing{
		{ContentEncoding: "gzip, UTF-8", Body: compressed(gzip.NewWriter, text)},
		{Body: []byte("\ufeff" + text)},
		{Body: utf16},
		{Body: []byte(text)},
	}
}

func TestIDsKeysAndContractsAreReadFromTheDecodedBody(t *testing.T) {
	t.Parallel()
	w := newWorld(t, setup{})
	w.writeFile("contracts/"+orderPlaced+".v1.json", `{"type": "object", "required": ["order", "account"]}`)
	w.configure("contracts: {dir: contracts}", "message-id: body:/order\norder-by: body:/account")
	release := make(chan struct{})
	w.hook.answer(func(c call) int {
		if c.id == "a-1" {
			c.hold(release)
		}
		return http.StatusOK
	})
	h := w.start()

	// Were the keys not read, the four accounts would share one, and a-1 would hold up the others.
	for i, account := range []string{"a", "b", "c", "d"} {
		copies := encodedCopies(fmt.Sprintf(`{"order": "%s-1", "account": %[1]q}`, account))
		w.publishRaw(orderPlaced, slices.Concat(copies[i:], copies[:i])...)
	}
	w.awaitHandled("b-1", "c-1", "d-1")
	close(release)
	h.awaitMessages(4*3, "duplicate")
	w.wantCalls(1, "a-1", "b-1", "c-1", "d-1")

	w.publishRaw(orderPlaced, encodedCopies(`{"order": "no-account"}`)...)
	h.awaitMessages(4, "dead-lettered")
	w.dlqWant(slices.Repeat([]string{"no-account"}, 4), "--where", "body:/order=no-account", "--reason", "account")
	w.dlqSays(0, []string{"show", "--limit", "3"}, `(decoded) {"order": "no-account"}`)
	w.dlqSays(0, []string{"drop", "--id", "no-account"}, "Dropped 4 ")
}

func TestABodyThatCannotBeReadNeverSilentlyLosesItsDedup(t *testing.T) {
	t.Parallel()
	w := newWorld(t, setup{queue: "message-id: body:/order", binary: fastBinary(t)})
	h := w.start()
	whole := compressed(gzip.NewWriter, `{"order": "a"}`)
	for reason, m := range map[string]amqp.Publishing{
		"labelled as gzip, but is damaged":      {ContentEncoding: "gzip", Body: whole[:len(whole)/2]},
		"decodes to over 16 MiB":                {ContentEncoding: "gzip", Body: compressed(gzip.NewWriter, strings.Repeat(" ", 17*mebibyte))},
		"an encoding that kzhost does not know": {ContentEncoding: "lz4", Body: []byte("\x04\x22\x4d\x18")},
		"not JSON":                              {ContentType: "application/json", Body: []byte(`{"order": "a", "sum": NaN}`)},
	} {
		w.publishRaw(orderPlaced, m)
		w.wantReason(w.takeDeadLetters(ordersQueue, 1)[0], "message-id cannot be read", reason)
	}

	w.publishRaw(orderPlaced, amqp.Publishing{ContentType: "text/csv", Body: []byte("a;1")}, amqp.Publishing{Body: []byte("{}")})
	h.awaitMessages(2, "done")
	if calls, warnings := w.hook.callCount(), len(h.logged("a message has no id")); calls != 2 || warnings != 1 {
		t.Errorf("there were %d calls and %d warnings", calls, warnings)
	}
}

func TestOneCauseOfAStatusCanBeReplayedAlone(t *testing.T) {
	t.Parallel()
	w := newWorld(t, setup{})
	w.hook.answer(func(c call) int {
		switch {
		case c.nth > 1:
			return http.StatusOK
		case strings.HasPrefix(c.id, "user"):
			return c.reply(http.StatusUnprocessableEntity, "text/plain", "no such user: "+c.id+"\n\tat Users.find")
		}
		body, _ := json.Marshal(map[string]string{"error": "out of stock for " + c.id})
		return c.reply(http.StatusUnprocessableEntity, "application/json", string(body))
	})
	h := w.start()
	w.publish("user-1", "stock-1", "user-2", "stock-2")
	h.awaitMessages(4, "dead-lettered")

	w.dlqSays(0, []string{"replay", "--group", "HTTP 422 Unprocessable Entity: no such user: *"}, "Replayed 2 ")
	w.awaitHandled("user-1", "user-2")
	for _, letter := range w.takeDeadLetters(ordersQueue, 2) {
		w.wantReason(letter, "HTTP 422 Unprocessable Entity: out of stock for "+letter.MessageId)
	}
}
