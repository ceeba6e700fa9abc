package main

import (
	"net"
	"slices"
	"sync"

	"github.com/valyala/fasthttp"
)

// receiver is the webhook of every contender. It shares the machine with them,
// so it does the least that an audit needs: it notes the id and answers 204.
type receiver struct {
	listener net.Listener
	served   chan struct{}

	mu  sync.Mutex
	ids []string
}

func startReceiver() (*receiver, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	r := &receiver{listener: listener, served: make(chan struct{})}
	go func() {
		defer close(r.served)
		_ = fasthttp.Serve(listener, r.handle) // a failure shows in the audit
	}()
	return r, nil
}

func (r *receiver) handle(request *fasthttp.RequestCtx) {
	id := string(request.Request.Header.Peek("Idempotency-Key"))
	r.mu.Lock()
	r.ids = append(r.ids, id)
	r.mu.Unlock()
	request.SetStatusCode(fasthttp.StatusNoContent)
}

func (r *receiver) url() string { return "http://" + r.listener.Addr().String() + "/events" }

func (r *receiver) calls() int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return len(r.ids)
}

func (r *receiver) received() []string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.ids)
}

func (r *receiver) close() {
	r.listener.Close()
	<-r.served
}
