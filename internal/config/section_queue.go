package config

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"strings"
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
	Pause       bool // whether the handler is paused while it is down; not an operator's pause of the queue
	Enabled     bool
	OnDone      string // SQL that commits with the dedup record
	Expects     string // a folder of schemas; empty for none
	Retry       Retry
	Dedup       Dedup
	Webhook     *Webhook // at most one of Webhook, Wasm and Routes is set
	Wasm        *Wasm
	Routes      []Route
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

type queueEntry struct {
	Name        setting[queueName]         `key:"name" required:"true"`
	Bind        list[bindingEntry]         `key:"bind"`
	Type        setting[queueType]         `key:"type" default:"quorum"`
	Arguments   pairs[name, argument]      `key:"arguments"`
	Declare     setting[boolean]           `key:"declare" default:"true"`
	DeadLetter  setting[deadLetterSection] `key:"dead-letter"`
	MessageID   setting[idField]           `key:"message-id" default:"property"`
	OrderBy     setting[orderField]        `key:"order-by"`
	Consumer    setting[name]              `key:"consumer"`
	Concurrency setting[integer]           `key:"concurrency" default:"32" min:"1" max:"65535"`
	Prefetch    setting[integer]           `key:"prefetch" min:"1" max:"65535"`
	Rate        setting[rate]              `key:"rate"`
	Timeout     setting[duration]          `key:"timeout" default:"20s" min:"1ms"`
	Pause       setting[boolean]           `key:"pause" default:"true"`
	Enabled     setting[boolean]           `key:"enabled" default:"true"`
	OnDone      setting[statement]         `key:"on-done"`
	Expects     setting[text]              `key:"expects"`
	Retry       retrySection               `key:"retry"`
	Dedup       dedupSection               `key:"dedup"`
	Webhook     setting[webhookSection]    `key:"webhook" stand-in:"https://unused.invalid/"`
	Wasm        setting[wasmSection]       `key:"wasm"`
	Routes      list[routeEntry]           `key:"routes"`
}

type routeEntry struct {
	Match   setting[name]           `key:"match" required:"true"`
	Version setting[integer]        `key:"version" min:"1" max:"2147483647"`
	Webhook setting[webhookSection] `key:"webhook" stand-in:"https://unused.invalid/"`
	Wasm    setting[wasmSection]    `key:"wasm"`
}

type retrySection struct {
	MaxAttempts setting[integer]  `key:"max-attempts" default:"5" min:"1" max:"1000000"`
	Initial     setting[duration] `key:"initial" default:"500ms"`
	Multiplier  setting[number]   `key:"multiplier" default:"2" min:"1"`
	Max         setting[duration] `key:"max" default:"10s"`
}

func (r retrySection) check(p *problems) {
	if !r.Initial.bad && !r.Max.bad && r.Initial.value > r.Max.value {
		p.addf(blame(r.Initial.source, r.Max.source), "retry.initial is longer than retry.max, which caps every wait; raise max or lower initial")
	}
}

func (r retrySection) resolve() Retry {
	return Retry{
		MaxAttempts: int(r.MaxAttempts.value),
		Initial:     time.Duration(r.Initial.value),
		Multiplier:  float64(r.Multiplier.value),
		Max:         time.Duration(r.Max.value),
	}
}

func (q *queueEntry) consumed() bool {
	return bool(q.Enabled.value) && q.handled()
}

func (q *queueEntry) handled() bool { return q.Webhook.given || q.Wasm.given || q.Routes.given }

func (q *queueEntry) consumer() string {
	return cmp.Or(string(q.Consumer.value), string(q.Name.value))
}

// handlers returns the queue's own handler settings, and then those of each route.
func (q *queueEntry) handlers() (webhooks []*setting[webhookSection], plugins []*setting[wasmSection]) {
	webhooks, plugins = append(webhooks, &q.Webhook), append(plugins, &q.Wasm)
	for i := range q.Routes.value {
		route := &q.Routes.value[i].value
		webhooks, plugins = append(webhooks, &route.Webhook), append(plugins, &route.Wasm)
	}
	return webhooks, plugins
}

func (q *queueEntry) check(database databaseSection, p *problems) {
	q.checkHandlers(p)
	if q.Prefetch.usable() && !q.Concurrency.bad && q.Prefetch.value < q.Concurrency.value {
		p.addf(q.Prefetch.at, "is below concurrency, which could then never be reached; raise it, or lower concurrency")
	}
	q.Retry.check(p)
	q.checkEffects(p)

	if q.consumed() {
		q.Dedup.check(database, p)
	}
}

func (q *queueEntry) checkHandlers(p *problems) {
	if q.Webhook.given && q.Wasm.given {
		p.addf(q.Wasm.at, "a queue has one handler; keep webhook or wasm, or give each its routing keys under routes")
	}
	if q.Routes.given && (q.Webhook.given || q.Wasm.given) {
		p.addf(q.Routes.at, `a queue has routes or one handler; move the handler to a last route with match: "#"`)
	}
	checkRoutes(q.Routes.value, p)
	webhooks, _ := q.handlers()
	for _, w := range webhooks {
		w.value.check(p)
	}
}

func checkRoutes(routes []setting[routeEntry], p *problems) {
	for i, r := range routes {
		if !r.bad && r.value.Webhook.given == r.value.Wasm.given {
			p.addf(r.at, "needs exactly one of webhook and wasm")
		}
		for j := range i {
			if earlier := &routes[j]; earlier.value.hides(&routes[i].value) {
				p.addf(r.at, "is never reached, since %s (line %d) takes all its messages; put the narrower route first", earlier.at.key, earlier.at.line)
				break
			}
		}
	}
}

// hides reports whether a route would take all the messages of a later one.
func (r *routeEntry) hides(later *routeEntry) bool {
	if !r.Match.usable() || r.Version.bad || !later.Match.usable() || later.Version.bad || r.Version.given && r.Version.value != later.Version.value {
		return false
	}
	pattern, key := string(r.Match.value), string(later.Match.value)
	// Overlapping patterns are allowed in general. But a route that names a version exists to keep
	// that version from another handler, so it is an error if an earlier pattern matches its key.
	hidesVersion := later.Version.given && !strings.ContainsAny(key, "*#") && message.MatchTopic(pattern, key)
	return pattern == "#" || pattern == key || hidesVersion
}

// checkEffects refuses SQL that could not commit together with the dedup record.
func (q *queueEntry) checkEffects(p *problems) {
	if q.OnDone.usable() && !q.handled() {
		p.addf(q.OnDone.at, "runs when a handler is done, and this queue has none; add webhook or wasm")
	}
	statements := []source{q.OnDone.source}
	_, plugins := q.handlers()
	for _, plugin := range plugins {
		statements = append(statements, plugin.value.SQL.source)
	}
	for _, sql := range statements {
		if store := q.Dedup.Store; sql.usable() && !store.bad && store.value != StorePostgres {
			p.addf(sql.at, "commits together with the dedup record, so it needs dedup.store: postgres")
		}
	}
}

// The default prefetch follows from concurrency.
const (
	prefetchFactor = 32             // times concurrency
	maxPrefetch    = math.MaxUint16 // the width of AMQP's field
	// Lowering an ordered queue's prefetch could reorder its messages, so its default
	// must not fall when someone lowers concurrency.
	orderedPrefetch = 1024
)

func (q *queueEntry) resolve(at place, path string, exchanges Exchanges, dir folder) Queue {
	queue := Queue{
		Name:        string(q.Name.value),
		Origin:      at.in(path),
		Type:        string(q.Type.value),
		Arguments:   arguments(q.Arguments),
		Declare:     bool(q.Declare.value),
		DeadLetter:  q.deadLetter(exchanges.DeadLetter),
		MessageID:   message.Field(q.MessageID.value),
		Expects:     dir.optional(q.Expects),
		Webhook:     resolveWebhook(q.Webhook, dir),
		Wasm:        resolveWasm(q.Wasm, dir),
		Consumer:    q.consumer(),
		Concurrency: int(q.Concurrency.value),
		Prefetch:    int(cmp.Or(q.Prefetch.value, min(prefetchFactor*q.Concurrency.value, maxPrefetch))),
		Rate:        float64(q.Rate.value),
		Timeout:     time.Duration(q.Timeout.value),
		Pause:       bool(q.Pause.value),
		Enabled:     bool(q.Enabled.value),
		OnDone:      string(q.OnDone.value),
		Retry:       q.Retry.resolve(),
		Dedup:       q.Dedup.resolve(),
	}
	if q.OrderBy.given {
		queue.OrderBy = new(message.Field(q.OrderBy.value))
		queue.Prefetch = int(cmp.Or(q.Prefetch.value, max(orderedPrefetch, q.Concurrency.value)))
	}
	for _, b := range q.Bind.value {
		queue.Bind = append(queue.Bind, Binding{
			Exchange: cmp.Or(string(b.value.Exchange.value), exchanges.Events), Key: string(b.value.Key.value), Arguments: arguments(b.value.Arguments),
		})
	}
	for _, r := range q.Routes.value {
		queue.Routes = append(queue.Routes, Route{
			Match: string(r.value.Match.value), Version: int(r.value.Version.value), Origin: r.at.in(path),
			Webhook: resolveWebhook(r.value.Webhook, dir), Wasm: resolveWasm(r.value.Wasm, dir),
		})
	}
	return queue
}

type idField message.Field

func (f *idField) parse(text string) error {
	field, err := message.ParseField(text)
	if *f = idField(field); err != nil || field.Source == message.FromRoutingKey {
		return errors.New("must be property, header:NAME or body:/json/pointer")
	}
	return nil
}

type orderField message.Field

func (f *orderField) parse(text string) error {
	field, err := message.ParseField(text)
	if *f = orderField(field); err != nil || field.Source == message.FromProperty {
		return errors.New("must be routing-key, header:NAME or body:/json/pointer")
	}
	return nil
}
