package test

import (
	"context"
	"io"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"
)

// noAnswer is the status of a call that the client hung up on. A script returns
// it when it has written the response itself.
const noAnswer = 0

// call is one request to the webhook. It is open until it is answered or the client hangs up.
type call struct {
	id, queue, host string
	attempt         int // as the host counts
	nth             int // as the webhook counts, from 1, for this id and queue
	header          http.Header
	body            []byte
	began, ended    time.Time
	status          int

	// For scripts only.
	response http.ResponseWriter
	hungUp   <-chan struct{}
}

func (c call) succeeded() bool { return c.status/100 == 2 }

// hold keeps the call open until release is closed (nil never is) or the client hangs up.
func (c call) hold(release <-chan struct{}) {
	select {
	case <-release:
	case <-c.hungUp:
	}
}

// take keeps the call open for d, or until the client hangs up.
func (c call) take(d time.Duration) {
	select {
	case <-time.After(d):
	case <-c.hungUp:
	}
}

// delivery names a message on one queue.
type delivery struct{ queue, id string }

// webhook records every call, and answers as its script says: at first, with 200.
type webhook struct {
	t      *testing.T
	addr   string
	server *http.Server

	mu      sync.Mutex
	script  func(call) int
	record  []call
	counts  map[delivery]int
	handled map[delivery]bool
}

func newWebhook(t *testing.T) *webhook {
	t.Helper()
	h := &webhook{t: t, addr: reserveAddress(t), counts: map[delivery]int{}, handled: map[delivery]bool{}}
	h.answer(func(call) int { return http.StatusOK })
	h.up()
	t.Cleanup(h.down)
	return h
}

// answer sets the script, which returns each call's status. It runs on many goroutines at once.
func (h *webhook) answer(script func(call) int) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.script = script
}

// down closes every connection and refuses new ones, until up.
func (h *webhook) down() {
	must(h.t, h.server.Close())
}

func (h *webhook) up() {
	h.t.Helper()
	awaitFree(h.t, h.addr)
	listener, err := net.Listen("tcp", h.addr)
	must(h.t, err)
	server := &http.Server{Handler: h, ReadHeaderTimeout: patience}
	go func() { _ = server.Serve(listener) }() // until down
	h.server = server
}

func (h *webhook) ServeHTTP(response http.ResponseWriter, r *http.Request) {
	c := call{
		id: r.Header.Get("webhook-id"), queue: r.Header.Get("kz-queue"), host: strings.TrimPrefix(r.URL.Path, "/"),
		header: r.Header, began: time.Now(),
	}
	if id, err := url.PathUnescape(c.id); err == nil {
		c.id = id
	}
	c.attempt, _ = strconv.Atoi(r.Header.Get("kz-attempt"))
	var err error
	if c.body, err = io.ReadAll(r.Body); err != nil {
		return // the client hung up before it had asked
	}

	h.mu.Lock()
	h.counts[delivery{c.queue, c.id}]++
	c.nth = h.counts[delivery{c.queue, c.id}]
	i, script := len(h.record), h.script
	h.record = append(h.record, c)
	h.mu.Unlock()

	defer context.AfterFunc(r.Context(), func() { h.end(i, noAnswer) })()
	c.response, c.hungUp = response, r.Context().Done()
	status := script(c)
	if r.Context().Err() != nil {
		status = noAnswer
	}
	h.end(i, status) // before the host can act on the answer
	if status != noAnswer {
		response.WriteHeader(status)
	}
}

func (h *webhook) end(i, status int) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if c := &h.record[i]; c.ended.IsZero() {
		c.ended, c.status = time.Now(), status
		if c.succeeded() {
			h.handled[delivery{c.queue, c.id}] = true
		}
	}
}

// calls returns every call so far, open ones too, in the order of their arrival.
func (h *webhook) calls() []call {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.Clone(h.record)
}

func (h *webhook) callsFor(id string) []call {
	return slices.DeleteFunc(h.calls(), func(c call) bool { return c.id != id })
}

func (h *webhook) callCount() int {
	h.mu.Lock()
	defer h.mu.Unlock()
	return len(h.record)
}

// awaitCall waits until the nth call for an id has begun.
func (h *webhook) awaitCall(id string, nth int) call {
	h.t.Helper()
	eventually(h.t, "call "+strconv.Itoa(nth)+" for "+id+" begins", func() bool { return len(h.callsFor(id)) >= nth })
	return h.callsFor(id)[nth-1]
}

// unhandled returns how many of the ids have had no 2xx on the orders queue.
func (h *webhook) unhandled(ids ...string) int {
	h.mu.Lock()
	defer h.mu.Unlock()
	n := 0
	for _, id := range ids {
		if !h.handled[delivery{ordersQueue, id}] {
			n++
		}
	}
	return n
}
