package config

import (
	"strings"

	"github.com/kzhost/kzhost/internal/message"
)

func (q *queueEntry) consumed() bool {
	return bool(q.Enabled.value) && q.handled()
}

func (q *queueEntry) handled() bool { return q.Webhook.given || q.Wasm.given || q.Routes.given }

// handlers returns the queue's own handler settings, and then those of each route.
func (q *queueEntry) handlers() (webhooks []*setting[webhookSection], plugins []*setting[wasmSection]) {
	webhooks, plugins = append(webhooks, &q.Webhook), append(plugins, &q.Wasm)
	for i := range q.Routes.value {
		route := &q.Routes.value[i].value
		webhooks, plugins = append(webhooks, &route.Webhook), append(plugins, &route.Wasm)
	}
	return webhooks, plugins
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
	// A hidden route for one version would leave that version to a handler that misreads it.
	hidesVersion := later.Version.given && !strings.ContainsAny(key, "*#") && message.MatchTopic(pattern, key)
	return pattern == "#" || pattern == key || hidesVersion
}

func (q *queueEntry) check(database databaseSection, p *problems) {
	q.checkHandlers(p)
	if q.Prefetch.usable() && !q.Concurrency.bad && q.Prefetch.value < q.Concurrency.value {
		p.addf(q.Prefetch.at, "is below concurrency, which could then never be reached; raise it, or lower concurrency")
	}
	q.Retry.check(p)
	q.checkEffects(p)

	switch store := q.Dedup.Store; {
	case !q.consumed() || store.bad:
	case store.value == StorePostgres && !database.URL.given:
		p.addf(store.at, "the postgres store needs database.url; set that, or set dedup.store to redis, memory or none")
	case store.value == StoreRedis && !q.Dedup.URL.given:
		p.addf(store.at, "the redis store needs dedup.url")
	}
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

func (q *queueEntry) checkTopology(exchanges exchangesSection, p *problems) {
	if q.DeadLetter.value.off && q.handled() {
		p.addf(q.DeadLetter.at, "can be false only for a queue with no handler: a message that fails needs somewhere to go")
	}
	for _, key := range [...]name{"x-max-length", "x-max-length-bytes", "x-message-ttl", "x-expires", "x-max-priority", "x-delivery-limit"} {
		value := q.Arguments.value[key].value
		if _, whole := value.(int64); value != nil && !whole {
			p.addf(q.Arguments.at.child(string(key)), "must be a whole number, with no quotes or unit")
		}
	}
	types := map[string]exchangeType{"": "topic", string(exchanges.Events.value): "topic"}
	for _, other := range exchanges.Others.value {
		types[string(other.value.Name.value)] = other.value.Type.value
	}
	for _, b := range q.Bind.value {
		switch kind := types[string(b.value.Exchange.value)]; {
		case b.bad || b.value.Exchange.bad || b.value.Key.bad:
		case kind == "topic" && b.value.Key.value == "", kind == "direct" && !b.value.Key.given:
			p.addf(b.at, "needs a key, since its exchange is %s", kind)
		case kind != "" && kind != "headers" && b.value.Arguments.given:
			p.addf(b.value.Arguments.at, "mean nothing to a %s exchange; only a headers exchange matches them", kind)
		}
	}
}
