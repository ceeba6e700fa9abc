package test

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"encoding/json"
	"errors"
	"net/http"
	"slices"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
)

func (w *world) failRows(ids ...string) {
	for _, id := range ids {
		w.exec(apiFailedRow, id, orderPlaced)
	}
}

func (w *world) wantFailedRows(ids ...string) {
	w.t.Helper()
	got := w.column(`SELECT message_id::text FROM outbox WHERE next_attempt_at = 'infinity' AND published_at IS NULL`)
	if slices.Sort(got); !slices.Equal(got, slices.Sorted(slices.Values(ids))) {
		w.t.Fatalf("the failed rows are %v, want %v", got, ids)
	}
}

// wantLetterBodies empties the DLQ, which must hold letters with these bodies.
func (w *world) wantLetterBodies(bodies ...string) {
	w.t.Helper()
	var got []string
	for _, letter := range w.takeDeadLetters(ordersQueue, len(bodies)) {
		got = append(got, string(letter.Body))
	}
	if !slices.Equal(got, bodies) {
		w.t.Errorf("the DLQ held %q, want %q", got, bodies)
	}
}

func letterWithBody(id, body string) amqp.Publishing {
	letter := dlqKitLetter(id, "junk")
	letter.Body = []byte(body)
	return letter
}

// putAhead puts letters ahead of those in the DLQ, which is where some land when they arrive during a round.
func (w *world) putAhead(older int, letters ...amqp.Publishing) {
	for _, m := range w.takeMessages(ordersDLQ, older) {
		letters = append(letters, amqp.Publishing{MessageId: m.MessageId, Headers: m.Headers, Body: m.Body})
	}
	w.dlqPut(letters...)
}

func TestConsoleChangesOnlyTheRowsThatItListed(t *testing.T) {
	t.Parallel()
	w := newWorld(t, setup{config: apiConfig})
	w.failRows("listed")
	tab := openConsole(w.start())
	tab.click("header", "Failed rows")
	tab.see("table", "listed")

	later := numbered("later", 25)
	w.failRows(later...)
	tab.click("section", "Drop all")
	tab.see("dialog", "Drop the 1 failed row listed?")
	tab.picture("drop-rows")
	tab.click("dialog", "Drop for good")
	tab.see("main", "Dropped 1 failed row", "later-25")
	w.wantFailedRows(later...)

	tab.click("section", "Retry all")
	tab.see("dialog", "Retry the 25 failed rows listed?")
	w.failRows("last")
	tab.click("dialog", "Retry")
	tab.see("main", "Retried 25 failed rows")
	w.awaitDone(ordersQueue, later...)
	w.wantFailedRows("last")
}

func TestConsoleReplaysOnlyTheLettersThatItCounted(t *testing.T) {
	t.Parallel()
	w := newWorld(t, setup{config: apiConfig})
	h := w.start()
	letters := func(ids []string) (all []amqp.Publishing) {
		for _, id := range ids {
			all = append(all, dlqKitLetter(id, "junk"))
		}
		return all
	}
	counted, later := numbered("counted", 4), numbered("later", 20)
	w.dlqPut(letters(counted)...)
	tab := openConsole(h)
	tab.click("header", "Dead letters")
	tab.click("section", "Replay all")
	tab.see("dialog", "Replay all 4 dead letters?")

	w.putAhead(4, letters(later)...)
	w.dlqIDs() // someone else looks at them meanwhile
	tab.click("dialog", "Replay")
	tab.see("main", "Replayed 4 dead letters", "20 dead letters when read")
	w.awaitDone(ordersQueue, counted...)
	w.dlqWant(later)
	w.takeDeadLetters(ordersQueue, len(later))
}

func TestConsoleActsOnTheVeryLetterThatIsOpen(t *testing.T) {
	t.Parallel()
	w := newWorld(t, setup{config: apiConfig})
	h := w.start()
	w.dlqPut(letterWithBody("twin", "first twin"), letterWithBody("twin", "second twin"), letterWithBody("", "first stray"), letterWithBody("", "second stray"))
	tab := openConsole(h)
	tab.click("header", "Dead letters")

	tab.click(".reason", "Inspect")
	tab.click(".letters tr:nth-child(2)", "twin")
	tab.see("dialog", "second twin")
	tab.click("dialog", "Drop")
	tab.click("dialog", "Drop for good")
	tab.see("main", "Dropped 1 dead letter", "3 dead letters when read")

	tab.click(".reason", "Inspect")
	tab.click(".letters tr:nth-child(3)", "No id")
	tab.see("dialog", "second stray")
	tab.picture("no-id")
	tab.click("dialog", "Replay")
	tab.click("dialog form", "Replay")
	tab.see("main", "Replayed 1 dead letter", "2 dead letters when read")
	if body := string(w.hook.awaitCall("", 1).body); body != "second stray" {
		t.Errorf("%q was replayed", body)
	}
	w.wantLetterBodies("first twin", "first stray")
}

func TestConsoleShowsACompressedLetterAsText(t *testing.T) {
	t.Parallel()
	const text = `<img src=x onerror=alert(1)>`
	var body bytes.Buffer
	zipper := gzip.NewWriter(&body)
	_, err := zipper.Write([]byte(`{"note":"` + text + `","amount":10.50}`))
	must(t, errors.Join(err, zipper.Close()))
	letter := letterWithBody("zipped", body.String())
	letter.ContentEncoding = "gzip"
	w := newWorld(t, setup{config: apiConfig})
	h := w.start()
	w.dlqPut(letter)
	tab := openConsole(h)
	tab.click("header", "Dead letters")
	tab.click(".reason", "Inspect")
	tab.click(".letters", "zipped")
	tab.see("dialog", `"note": "`+text+`"`, `"amount": 10.50`, base64.StdEncoding.EncodeToString(letter.Body))
	tab.picture("compressed")
	w.wantLetterBodies(body.String())
}

func TestAPIChangesOnlyWhatTheBodyNames(t *testing.T) {
	w := dlqWorld(t, setup{config: apiConfig})
	api := newAPIClient(w.start())
	change := func(target, body string) apiJob {
		var j apiJob
		must(t, json.Unmarshal([]byte(api.send(http.StatusAccepted, "POST "+target, body)), &j))
		return api.awaitJob(j)
	}
	var seen struct{ Items, Groups json.RawMessage }
	w.failRows("listed")
	w.dlqPut(letterWithBody("counted", "old"))
	must(t, json.Unmarshal([]byte(api.want(http.StatusOK, "GET /v1/outbox/list")), &seen))
	must(t, json.Unmarshal([]byte(api.want(http.StatusOK, "GET /v1/dlq/summary?queue=orders")), &seen))
	var rows []struct {
		Table string `json:"table"`
		Key   string `json:"key"`
	}
	must(t, json.Unmarshal(seen.Items, &rows))
	listed, err := json.Marshal(rows)
	must(t, err)
	w.failRows("later")
	w.putAhead(1, letterWithBody("later", "new"))

	for _, target := range []string{"/v1/outbox/drop?all=true", "/v1/outbox/retry?all=true", "/v1/dlq/drop?queue=orders&all=true", "/v1/dlq/replay?queue=orders&all=true"} {
		if j := change(target, "[]"); j.Rows.Changed+j.Letters.Removed != 0 {
			t.Errorf("%s with an empty list: %+v", target, j)
		}
		for _, body := range []string{"null", `{"id": "later"}`, `[{"id": "later"}]`} {
			api.send(http.StatusUnprocessableEntity, "POST "+target, body)
		}
	}
	change("/v1/outbox/drop", string(listed))
	w.wantFailedRows("later")
	var groups []struct {
		Group  string `json:"group"`
		Count  int    `json:"count"`
		Newest string `json:"newest"`
	}
	must(t, json.Unmarshal(seen.Groups, &groups))
	counted, err := json.Marshal(groups)
	must(t, err)
	change("/v1/dlq/drop?queue=orders&all=true", string(counted))
	w.wantLetterBodies("new")
}

func TestCommandsChangeOnlyWhatAFileNames(t *testing.T) {
	w := dlqWorld(t, setup{})
	w.failRows("listed")
	w.dlqPut(letterWithBody("twin", "saved"), letterWithBody("", "saved too"))
	w.failRows("later")
	w.exec(`UPDATE outbox SET attempts = 1, next_attempt_at = now() + interval '1 hour' WHERE message_id = 'later'`)
	rows := w.mustRun("outbox", "list", "--json")
	if !strings.Contains(rows, `"id":"later"`) {
		t.Fatalf("the row that is backing off is not listed:\n%s", rows)
	}
	w.writeFile("rows.jsonl", rows)
	w.writeFile("letters.jsonl", w.mustRun("dlq", "export", ordersQueue))
	w.writeFile("empty.jsonl", "")
	w.exec(`UPDATE outbox SET attempts = 20, next_attempt_at = 'infinity'`)
	w.putAhead(2, letterWithBody("twin", "unsaved"))

	w.dlqSays(0, []string{"drop", "--only", "empty.jsonl"})
	w.dlqSays(2, []string{"drop", "--only", "rows.jsonl"}, "line 1 is not from")
	w.dlqSays(0, []string{"drop", "--only", "letters.jsonl"}, "Dropped 2")
	w.wantLetterBodies("unsaved")
	w.mustRun("outbox", "drop", "--only", "empty.jsonl")
	w.wantFailedRows("listed", "later")
	w.mustRun("outbox", "drop", "--only", "rows.jsonl")
	w.wantFailedRows("later")
}
