package config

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

// checkRoutes finds each route whose messages an earlier one would all take.
func checkRoutes(routes []setting[routeEntry], p *problems) {
	type selector struct {
		match   name
		version integer // 0 for any
	}
	earlier := map[selector]place{}
	for _, r := range routes {
		if !r.bad && r.value.Webhook.given == r.value.Wasm.given {
			p.addf(r.at, "needs exactly one of webhook and wasm")
		}
		if !r.value.Match.usable() || r.value.Version.bad {
			continue
		}
		own := selector{r.value.Match.value, r.value.Version.value}
		for _, wider := range []selector{{"#", 0}, {"#", own.version}, own, {own.match, 0}} {
			first, exists := earlier[wider]
			switch {
			case !exists:
				continue
			case wider == own:
				p.addf(r.at, "is never reached, since %s (line %d) has the same match and version", first.key, first.line)
			case wider.match == own.match:
				p.addf(r.at, "is never reached, since %s (line %d) matches every version; put that route last", first.key, first.line)
			default:
				p.addf(r.at, "is never reached, since %s (line %d) matches every key; put that route last", first.key, first.line)
			}
			break
		}
		earlier[own] = r.at
	}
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
