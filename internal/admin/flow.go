package admin

import (
	"net/http"
	"net/url"
	"path/filepath"

	"github.com/kzhost/kzhost/internal/config"
)

// flow is how the file connects its tables, exchanges, queues and handlers.
type flow struct {
	Producer       string      `json:"producer"`
	EventsExchange string      `json:"eventsExchange"`
	Tables         []string    `json:"tables"`
	Queues         []flowQueue `json:"queues"`
}

type flowQueue struct {
	Name     string        `json:"name"`
	Bindings []flowBinding `json:"bindings"`
	Handlers []flowHandler `json:"handlers"` // none if this host does not consume it
}

type flowBinding struct {
	Exchange string `json:"exchange"`
	Key      string `json:"key"`
}

type flowHandler struct {
	Match string `json:"match"`
	Kind  string `json:"kind"`
	Name  string `json:"name"`
}

func (s *Server) showFlow(r *request) error {
	return r.answer(http.StatusOK, flowOf(r.operator.Config()))
}

func flowOf(cfg *config.Config) flow {
	f := flow{Producer: cfg.Producer, EventsExchange: cfg.Exchanges.Events, Tables: []string{}, Queues: []flowQueue{}}
	for _, t := range cfg.Outbox.Tables {
		f.Tables = append(f.Tables, t.Name.String())
	}
	for _, q := range cfg.Queues {
		queue := flowQueue{Name: q.Name, Bindings: []flowBinding{}, Handlers: []flowHandler{}}
		for _, b := range q.Bind {
			queue.Bindings = append(queue.Bindings, flowBinding{b.Exchange, b.Key})
		}
		if q.Consumed() {
			for _, t := range q.Handlers() {
				queue.Handlers = append(queue.Handlers, handlerOf(t))
			}
		}
		f.Queues = append(f.Queues, queue)
	}
	return f
}

// handlerOf names a webhook by its host alone, since the rest of a URL may be a secret.
func handlerOf(t config.Handler) flowHandler {
	if t.Wasm != nil {
		return flowHandler{t.Label(), "wasm", filepath.Base(t.Wasm.Path)}
	}
	address, _ := url.Parse(t.Webhook.URL.Reveal()) // config has parsed it
	return flowHandler{t.Label(), "webhook", address.Host}
}
