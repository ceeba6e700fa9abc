package config

import (
	"fmt"
	"time"

	"github.com/kzhost/kzhost/internal/message"
)

// Queue is one queue, with the top-level retry and dedup settings merged in.
type Queue struct {
	Name        string
	Origin      string // where the file declares it, for errors: "kzhost.yaml:12: queues[0]"
	Bind        []Binding
	Type        string
	Arguments   Arguments   // over those that kzhost would give it
	Declare     bool        // the queue and its bindings
	DeadLetter  *DeadLetter // nil only for a queue with no handler
	Consumer    string
	MessageID   message.Field
	OrderBy     *message.Field // nil for no order
	Concurrency int
	Prefetch    int
	Rate        float64 // calls a second at most; 0 for no limit
	Timeout     time.Duration
	Pause       bool
	Enabled     bool
	OnDone      string // SQL that commits with the dedup record
	Expects     string // a folder of schemas; empty for none
	Retry       Retry
	Dedup       Dedup
	Webhook     *Webhook // at most one of Webhook, Wasm and Routes is set
	Wasm        *Wasm
	Routes      []Route
}

// The types of queue.
const (
	Quorum  = "quorum"
	Classic = "classic"
)

// Arguments holds AMQP arguments: each a string, a bool, an int64 or a float64.
// A nil value removes the argument.
type Arguments map[string]any

// Binding routes an exchange's messages to a queue.
type Binding struct {
	Exchange, Key string
	Arguments     Arguments // what a headers exchange matches
}

// DeadLetter says where a queue's dead letters go.
type DeadLetter struct {
	Queue, Exchange, Key string
	Type                 string
	Declare              bool // the DLQ and its binding
}

// Route is a handler for the routing keys that match a topic pattern.
type Route struct {
	Match   string
	Version int // 0 for any
	Origin  string
	Webhook *Webhook // exactly one of Webhook and Wasm is set
	Wasm    *Wasm
}

// Handler is one webhook or plugin, with the events that it takes and the settings of its queue.
type Handler struct {
	Match   string
	Version int // 0 for any
	Queue       // with exactly one of Webhook and Wasm, and the handler's own Origin
}

// Takes reports whether the handler is for an event.
func (h *Handler) Takes(routingKey string, version int) bool {
	return (h.Version == 0 || h.Version == version) && message.MatchTopic(h.Match, routingKey)
}

// Label tells the handler from the queue's others, in logs, metrics and the console.
func (h *Handler) Label() string {
	if h.Version == 0 {
		return h.Match
	}
	return fmt.Sprintf("%s (v%d)", h.Match, h.Version)
}

// Handlers returns the queue's handlers, in the order in which they are matched.
func (q Queue) Handlers() []Handler {
	if q.Webhook != nil || q.Wasm != nil {
		return []Handler{{Match: "#", Queue: q}}
	}
	handlers := make([]Handler, len(q.Routes))
	for i, r := range q.Routes {
		h := Handler{Match: r.Match, Version: r.Version, Queue: q}
		h.Origin, h.Webhook, h.Wasm = r.Origin, r.Webhook, r.Wasm
		handlers[i] = h
	}
	return handlers
}

// Consumed reports whether this host consumes the queue, or only declares it.
func (q Queue) Consumed() bool {
	return q.Enabled && (q.Webhook != nil || q.Wasm != nil || len(q.Routes) > 0)
}

// Retry is the schedule of attempts for a message that fails.
type Retry struct {
	MaxAttempts int // the first delivery included
	Initial     time.Duration
	Multiplier  float64
	Max         time.Duration
}

// Dedup says where handled messages are recorded.
type Dedup struct {
	Store     Store
	Table     TableName
	Retention time.Duration
	URL       Secret // of the redis store
}

// Store is a kind of dedup store.
type Store string

// The dedup stores.
const (
	StorePostgres Store = "postgres"
	StoreRedis    Store = "redis"
	StoreMemory   Store = "memory"
	StoreNone     Store = "none"
)

// Webhook is an HTTP handler.
type Webhook struct {
	URL         Secret
	Secrets     []Secret // each "whsec_" and base64
	Headers     map[string]Secret
	Method      string
	Statuses    map[int]message.Kind // over the default outcomes
	CloudEvents bool
	OAuth2      *OAuth2 // at most one of OAuth2 and TokenFile is set
	TokenFile   string
	Proxy       Secret // the URL of an HTTP proxy; empty for none
	TLS         TLS
}

// OAuth2 holds client credentials.
type OAuth2 struct {
	TokenURL     Secret
	ClientID     string
	ClientSecret Secret
	Scopes       []string
	Params       map[string]Secret // more fields of the token request, such as audience
}

// Wasm is a plugin handler.
type Wasm struct {
	Path       string // resolved against the folder of the file
	SHA256     string // in lower-case hex; empty for any
	Config     map[string]Secret
	Memory     int64    // bytes, of one instance
	AllowHosts []string // each a host or host:port, in lower case
	SQL        map[string]Statement
}

// Statement is SQL that a plugin may run.
type Statement struct {
	SQL  string
	Rows *int // that it must affect; nil for any number
}
