package webhook

import (
	"context"
	"fmt"
	"io"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/kzhost/kzhost/internal/message"
)

func TestEveryFramingIsUnderstood(t *testing.T) {
	page := strings.Repeat("x", 5<<20)
	for _, c := range []struct {
		name, answer string
		closes       bool // the server does, after its answer
		kind         message.Kind
		connections  int32 // for three calls
	}{
		{"empty", okAnswer, false, message.Done, 1},
		{"204", "HTTP/1.1 204 No Content\r\n\r\n", false, message.Done, 1},
		{"interim", "HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 103 Early Hints\r\nLink: </a>\r\n\r\n" + okAnswer, false, message.Done, 1},
		{"chunked", "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nok\r\n0\r\nA: b\r\n\r\n", false, message.Done, 1},
		{"long page", fmt.Sprintf("HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%s", len(page), page), false, message.Done, 1},
		{"long headers", "HTTP/1.1 204 No Content\r\nA: " + page[:60<<10] + "\r\n\r\n", false, message.Done, 1},
		{"error", "HTTP/1.1 500 Oops\r\nContent-Length: 2\r\n\r\nno", false, message.Failed, 1},
		{"long error", fmt.Sprintf("HTTP/1.1 400 No\r\nContent-Length: %d\r\n\r\n%s", len(page), page), false, message.Permanent, 3},
		{"cut error", "HTTP/1.1 400 No\r\nContent-Length: 9\r\n\r\nno", true, message.Permanent, 3},
		{"connection close", "HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: 0\r\n\r\n", false, message.Done, 3},
		{"HTTP/1.0", "HTTP/1.0 200 OK\r\nContent-Length: 0\r\n\r\n", false, message.Done, 3},
		{"until close", "HTTP/1.0 200 OK\r\n\r\nthanks", true, message.Done, 3},
		{"switching", "HTTP/1.1 101 Switching Protocols\r\n\r\n", false, message.Failed, 3},
		{"a stray second answer", "HTTP/1.1 500 Oops\r\nContent-Length: 0\r\n\r\n" + okAnswer, false, message.Failed, 3},
		{"not HTTP", "220 mail ready\r\n\r\n", false, message.Failed, 3},
		{"status 000", "HTTP/1.1 000 Unknown\r\nContent-Length: 0\r\n\r\n", false, message.Failed, 3},
		{"status 000 after an interim", "HTTP/1.1 100 Continue\r\n\r\n\r\nHTTP/1.1  000 Unknown\r\nContent-Length: 0\r\n\r\n", false, message.Failed, 3},
		{"no answer", "", true, message.Unavailable, 3},
		{"cut headers", "HTTP/1.1 200 OK\r\nContent-Le", true, message.Unavailable, 3},
		{"cut body", "HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\nok", true, message.Unavailable, 3},
		{"cut chunks", "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nok\r\n", true, message.Unavailable, 3},
	} {
		t.Run(c.name, func(t *testing.T) {
			address, connections := serveRaw(t, func(p peer) {
				for p.request() {
					if !p.send(c.answer) || c.closes {
						return
					}
				}
			})
			w := openURL(t, address)
			for range 3 {
				if o := call(t, w, event()); o.Kind != c.kind || o.Summary == "timeout" {
					t.Fatalf("got %v %q, want %v", o.Kind, o.Summary, c.kind)
				}
			}
			if got := connections.Load(); got != c.connections {
				t.Errorf("used %d connections, want %d", got, c.connections)
			}
		})
	}
}

func TestEndlessAnswersAreNeverDoneAndCostLittleMemory(t *testing.T) {
	filler := strings.Repeat("x", 0x4000)
	for _, c := range []struct{ name, start, repeated, summary string }{
		{"chunks", "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n", "4000\r\n" + filler + "\r\n", "the answer's body is over 16 MiB"},
		{"until close", "HTTP/1.0 200 OK\r\n\r\n", filler, "the answer's body is over 16 MiB"},
		{"a huge length", "HTTP/1.1 200 OK\r\nContent-Length: 999999999999\r\n\r\n", filler, "the answer's body is over 16 MiB"},
		{"headers", "HTTP/1.1 200 OK\r\n", "A: " + filler + "\r\n", "the answer's headers are over 64 KiB"},
		{"interim answers", "", "HTTP/1.1 100 Continue\r\n\r\n", "the answer is not valid HTTP/1.1"},
		{"an error", "HTTP/1.0 500 Oops\r\n\r\n", filler, "HTTP 500"},
	} {
		t.Run(c.name, func(t *testing.T) {
			repeated := []byte(c.repeated)
			address, _ := serveRaw(t, func(p peer) {
				p.request()
				_, err := io.WriteString(p, c.start)
				for err == nil {
					_, err = p.Write(repeated)
				}
			})
			var before, after runtime.MemStats
			runtime.ReadMemStats(&before)
			expect(t, call(t, openURL(t, address), event()), message.Failed, c.summary)
			runtime.ReadMemStats(&after)
			if allocated := after.TotalAlloc - before.TotalAlloc; allocated > 2<<20 {
				t.Errorf("allocated %d bytes", allocated)
			}
		})
	}
}

func TestCancellingEndsTheCallAndClosesItsConnection(t *testing.T) {
	for _, c := range []struct {
		name, answer string
		m            *message.Message
	}{
		{"awaiting the answer", "", event()},
		{"within a 2xx body", "HTTP/1.0 200 OK\r\n\r\nand so on", event()},
		{"writing", "", largeEvent()},
		{"writing after a 2xx", okAnswer, largeEvent()},
	} {
		t.Run(c.name, func(t *testing.T) {
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			closed := make(chan struct{})
			ended := make(chan struct{})
			address, _ := serveRaw(t, func(p peer) {
				p.head()
				p.send(c.answer)
				time.AfterFunc(20*time.Millisecond, cancel)
				select {
				case <-ended:
					p.awaitClose()
					close(closed)
				case <-time.After(patience):
					t.Error("the call outlived its context")
				}
			})
			o := openURL(t, address).Handle(ctx, c.m)
			close(ended)
			expect(t, o, message.Failed, "cancelled")
			await(t, closed)
		})
	}
}

func TestSilenceIsATimeout(t *testing.T) {
	address, _ := serveRaw(t, func(p peer) {
		p.request()
		p.send(okAnswer)
		p.awaitClose()
	})
	w := openURL(t, address)
	expect(t, call(t, w, event()), message.Done, "") // so that the deadline is not spent on connecting
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	expect(t, w.Handle(ctx, event()), message.Failed, "timeout")
}

func TestEarlyAnswerCountsByItsStatus(t *testing.T) {
	const tooLarge = "HTTP/1.1 413 Too Large\r\nContent-Length: 0\r\n\r\n"
	for _, c := range []struct {
		name, answer string
		stalls       bool
		kind         message.Kind
	}{
		{"413 and a close", tooLarge, false, message.Permanent},
		{"413 and no more reading", tooLarge, true, message.Permanent},
		{"200 and a close", "HTTP/1.0 200 OK\r\n\r\nthanks", false, message.Done},
	} {
		t.Run(c.name, func(t *testing.T) {
			address, _ := serveRaw(t, func(p peer) {
				p.head()
				p.send(c.answer)
				if c.stalls {
					<-t.Context().Done()
				}
			})
			w := openURL(t, address)
			for range 10 {
				if o := call(t, w, largeEvent()); o.Kind != c.kind {
					t.Fatalf("got %+v, want %v", o, c.kind)
				}
			}
		})
	}
}

func TestServerThatAcceptsEarlyStillGetsTheWholeBody(t *testing.T) {
	sizes := make(chan int64, 1)
	address, _ := serveRaw(t, func(p peer) {
		r := p.head()
		p.send("HTTP/1.1 202 Accepted\r\nContent-Length: 0\r\n\r\n")
		time.Sleep(20 * time.Millisecond)
		n, _ := io.Copy(io.Discard, r.Body)
		sizes <- n
	})
	m := largeEvent()
	expect(t, call(t, openURL(t, address), m), message.Done, "")
	if got := await(t, sizes); got != int64(len(m.Body)) {
		t.Errorf("the server got %d bytes of %d", got, len(m.Body))
	}
}
