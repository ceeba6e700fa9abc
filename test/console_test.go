package test

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/cdproto/browser"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	amqp "github.com/rabbitmq/amqp091-go"
)

// consoleRefusal answers a call with a problem, whose detail becomes part of the reason.
func consoleRefusal(c call, detail string) int {
	c.response.Header().Set("Content-Type", "application/problem+json")
	c.response.WriteHeader(http.StatusUnprocessableEntity)
	_, _ = fmt.Fprintf(c.response, `{"detail": %q}`, detail)
	return noAnswer
}

func TestConsoleSolvesABadDeployByClicks(t *testing.T) {
	t.Parallel()
	w := newWorld(t, setup{config: apiConfig})
	h := w.start()
	w.hook.answer(func(c call) int {
		if strings.HasPrefix(c.id, "junk") {
			return consoleRefusal(c, "no such customer")
		}
		return consoleRefusal(c, "currency of order "+strings.TrimPrefix(c.id, "order-")+" is missing")
	})
	orders, junk := w.insert(numbered("order", 200)...), w.insert(numbered("junk", 3)...)
	w.exec(apiFailedRow, "stuck", orderPlaced)
	awaitProgress(t, "the events are dead", func() int { return 203 - w.depth(ordersDLQ) })
	w.hook.answer(func(call) int { return http.StatusOK })

	tab := openConsole(h)
	tab.click(".board", "203 letters")
	if address := consoleValue[string](tab, `location.href`); strings.Contains(address, "token") {
		t.Errorf("the address is still %s", address)
	}
	tab.see(".reason:first-child", "200", "currency of order * is missing")
	polls := tab.asked("/v1/status")
	eventually(t, "the status is polled", func() bool { return tab.asked("/v1/status") > polls+1 })
	if n := tab.asked("/v1/dlq/"); n != 1 {
		t.Errorf("the DLQ was read %d times", n)
	}

	downloads := t.TempDir()
	_, err := chromedp.CallBrowser(tab.ctx, browser.SetDownloadBehavior, browser.SetDownloadBehaviorParams{Behavior: "allow", DownloadPath: downloads})
	must(t, err)
	tab.click("section", "Export")
	tab.click("dialog", "Save file")
	eventually(t, "the export is saved", func() bool {
		export, _ := os.ReadFile(filepath.Join(downloads, "orders.dead-letters.jsonl"))
		return strings.Count(string(export), "\n") == 203
	})

	tab.click(".reason:last-child", "Inspect")
	tab.see(".letters", junk...)
	tab.picture("reasons")
	tab.click(".letters", "junk-2")
	tab.see("dialog", `"order": "junk-2"`, "no such customer", "kz-producer")
	tab.picture("letter")
	tab.do(chromedp.KeyEvent(kb.Escape))
	tab.click(".reason:last-child", "Drop")
	tab.click("dialog", "Cancel")
	if n := tab.asked("/v1/dlq/drop"); n > 0 {
		t.Fatal("a drop was sent without confirmation")
	}
	tab.click(".reason:last-child", "Drop")
	tab.click("dialog", "Drop for good")
	tab.see("main", "Dropped 3 dead letters of orders", "200 dead letters when read")
	w.dead[ordersQueue] = set{}
	w.dead[ordersQueue].add(junk...)

	tab.click(".reason", "Replay")
	tab.picture("confirm")
	tab.typeIn("dialog [name=rate]", "1"+kb.Enter)
	tab.see(".job", "Replaying dead letters of orders", "of 200")
	tab.picture("job")
	tab.click(".job", "Stop")
	tab.see("main", "It was stopped", "is missing")
	tab.click("section", "Replay all")
	tab.typeIn("dialog [name=rate]", kb.Backspace+kb.Enter)
	tab.see("main", "No dead letters")
	w.awaitDone(ordersQueue, orders...)

	tab.click("header", "Failed rows")
	tab.see("table", "stuck")
	tab.picture("rows")
	w.expect(orderPlaced, "stuck")
	tab.click("table", "Retry")
	tab.click("dialog", "Retry")
	tab.see("main", "Retried 1 failed row", "No failed rows")
	w.awaitDone(ordersQueue, "stuck")

	tab.click("header", "Search")
	eventually(t, "the search field has the focus", func() bool { return tab.count("[name=value]:focus") == 1 })
	tab.do(chromedp.KeyEvent("nothing" + kb.Enter))
	tab.see("main", "Nothing found")
	tab.typeIn("[name=by]", "B")
	tab.typeIn("[name=field]", "order"+kb.Tab+"order-123"+kb.Enter)
	tab.see(".story", "order-123", "published", "done")
	tab.picture("search")
}

func TestConsoleDropsOnlyWhatItShowed(t *testing.T) {
	t.Parallel()
	w := newWorld(t, setup{config: apiConfig})
	h := w.start()
	shown := []amqp.Publishing{dlqKitLetter("kit", "junk"), dlqKitLetter("kit-2", "stale"), dlqLetterAt("ours", "junk", "2026-03-01T14:00:00.123456789Z")}
	w.dlqPut(shown...)
	tab := openConsole(h)
	tab.click("header", "Dead letters")
	tab.see("main", "3 dead letters when read")

	// Letters that arrive during a round land among the older ones.
	w.putAhead(len(shown), dlqKitLetter("other", "gateway down"), dlqLetterAt("later", "junk", "2026-03-01T14:00:01Z"),
		dlqLetterAt("timed", "stale", "2026-03-01T13:00:00Z"), dlqKitLetter("extra", "stale"))
	tab.click("section", "Drop all")
	tab.click("dialog", "Drop for good")
	tab.see("main", "Dropped 3 dead letters", "4 dead letters when read")
	w.dlqWant([]string{"other", "later", "timed", "extra"})

	tab.click(".reason[data-key=junk]", "Inspect")
	tab.click(".letters", "later")
	tab.click("dialog", "Drop")
	tab.click("dialog", "Drop for good")
	tab.see("main", "Dropped 1 dead letter", "3 dead letters when read")
	w.dlqWant([]string{"other", "timed", "extra"})
	w.takeDeadLetters(ordersQueue, 3)
}

func TestConsoleShowsHostileTextAsTextAndSaysWhenItIsShutOut(t *testing.T) {
	t.Parallel()
	const markup = `<img src=x onerror="document.title='broken'"><script>document.title='broken'</script>`
	w := newWorld(t, setup{config: apiConfig})
	h := w.start()
	w.hook.answer(func(c call) int { return consoleRefusal(c, markup) })
	w.publishRaw(orderPlaced, amqp.Publishing{
		MessageId: markup, Body: []byte(`{"cents": 12345678901234567890, "note": "</pre><b>bold` + "\u202e" + `"}`),
		Headers: amqp.Table{"<i>name": "javascript:void(0)\x1b[2J", "kz-type": markup},
	})
	eventually(t, "the message is dead", func() bool { return w.depth(ordersDLQ) == 1 })

	tab := openConsole(h)
	wantNoMarkup := func() {
		t.Helper()
		if n := tab.count("main :is(img, script, b, i), dialog :is(img, script, b, i), a:not([href^='#/'])"); n > 0 {
			t.Errorf("the message made %d elements", n)
		}
	}
	tab.click("header", "Dead letters")
	tab.click(".reason", "Inspect")
	tab.click(".letters", "<img")
	tab.see("dialog", markup, "12345678901234567890", `</pre><b>bold\u202e`, "<i>name", `javascript:void(0)\u001b[2J`)
	wantNoMarkup()
	tab.click("dialog", "<img")
	tab.see(".story", markup, "dead")
	wantNoMarkup()
	w.takeDeadLetters(ordersQueue, 1)

	tab.click("header", "Log out")
	tab.typeIn("[name=token]", "wrong"+kb.Enter)
	tab.see("form", "The host refused that token.")
	tab.picture("login")
	tab.typeIn("[name=token]", apiToken+kb.Enter)
	tab.click("header", "Flow")
	tab.see(".board", "orders")
	h.stop()
	tab.see("main", "The host is unreachable.")
	tab.picture("unreachable")
}

const consoleShop = apiConfig + `
queues:
  - {name: billing.invoices, bind: [evt.order.*], webhook: "${WEBHOOK_URL}"}
  - {name: notifications, bind: [evt.order.*, evt.user.*], routes: [{match: evt.user.*, webhook: "${WEBHOOK_URL}"}, {match: "#", webhook: "${WEBHOOK_URL}"}]}
  - {name: search.index, bind: [evt.order.*], webhook: "${WEBHOOK_URL}"}
`

func TestConsoleDrawsTheFlow(t *testing.T) {
	t.Parallel()
	w := newWorld(t, setup{config: consoleShop})
	w.hook.answer(func(c call) int {
		if c.queue == "search.index" {
			return http.StatusServiceUnavailable
		}
		if c.queue == "billing.invoices" && strings.HasPrefix(c.id, "bad") {
			return http.StatusUnprocessableEntity
		}
		return http.StatusOK
	})
	tab := openConsole(w.start())
	dead := w.insert(numbered("bad", 37)...)
	var sent []string
	flow := func() {
		sent = append(sent, w.insert(numbered(fmt.Sprint("order", len(sent)), 10)...)...)
		time.Sleep(100 * time.Millisecond)
	}
	eventually(t, "messages are seen to pass", func() bool {
		flow()
		return tab.count(".wires .live[d^=M]") > 0 && strings.Contains(tab.text(".cause"), "503")
	})
	tab.see("[data-key='billing.invoices']", "37 letters")
	tab.see("[data-key='search.index']", "paused")
	if *consoleScreenshots != "" {
		for range 150 { // so that the figures have a history
			flow()
		}
		tab.picture("console")
	}

	tab.click("[data-key=orders]", "Pause")
	tab.click("dialog", "Pause")
	tab.see("[data-key=orders]", "Paused on this host")
	eventually(t, "the queue has no consumer", func() bool { q, _ := w.inspect(ordersQueue); return q.Consumers == 0 })
	tab.click("[data-key=orders]", "Resume")
	tab.click("dialog", "Resume")
	w.hook.answer(func(call) int { return http.StatusOK })
	w.awaitDone(ordersQueue, append(sent, w.insert("last")...)...)
	w.takeDeadLetters("billing.invoices", len(dead))
}
