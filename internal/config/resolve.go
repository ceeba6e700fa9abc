package config

import (
	"cmp"
	"log/slog"
	"math"
	"time"

	"github.com/kzhost/kzhost/internal/message"
)

// The defaults that follow from other settings.
const (
	prefetchFactor = 32             // times concurrency
	maxPrefetch    = math.MaxUint16 // the width of AMQP's field
	// An ordered queue's prefetch must not shrink, so it does not follow concurrency down.
	orderedPrefetch = 1024

	shutdownMargin    = 5 * time.Second  // beyond the longest call, to record and ack it
	relayOnlyShutdown = 25 * time.Second // when no queue is consumed
)

// resolve turns a file with no problems into a Config.
func (f *file) resolve(path string, dir folder) *Config {
	c := &Config{
		Path:     path,
		Producer: string(f.Producer.value),
		Broker: Broker{
			URLs: texts[Secret](f.Broker.URL), TLS: f.Broker.TLS.loaded,
			ManagementURL: Secret(f.Broker.ManagementURL.value), Declare: bool(f.Broker.Declare.value),
		},
		Database:  Database{URL: Secret(f.Database.URL.value), MaxConnections: int(f.Database.MaxConnections.value)},
		Exchanges: Exchanges{Events: string(f.Exchanges.Events.value), DeadLetter: string(f.Exchanges.DeadLetter.value)},
		Outbox:    f.Outbox.resolve(path, f.Database.URL.value),
		Contracts: Contracts{Dir: dir.optional(f.Contracts.Dir), IgnoreFormats: f.Contracts.Formats.value == ignoreFormats},
		Admin:     Admin{Listen: string(f.Admin.Listen.value), Token: Secret(f.Admin.Token.value)},
		Log:       Log{Level: slog.Level(f.Log.Level.value), Format: string(f.Log.Format.value)},
	}
	for _, e := range f.Exchanges.Others.value {
		c.Exchanges.Others = append(c.Exchanges.Others, Exchange{Name: string(e.value.Name.value), Type: string(e.value.Type.value), Origin: e.at.in(path)})
	}
	var drain time.Duration
	for _, entry := range f.Queues.value {
		q := entry.value.resolve(entry.at, path, c.Exchanges, dir)
		if q.Consumed() {
			drain = max(drain, q.Timeout+shutdownMargin)
		}
		c.Queues = append(c.Queues, q)
	}
	c.ShutdownTimeout = cmp.Or(time.Duration(f.ShutdownTimeout.value), drain, relayOnlyShutdown)
	return c
}

func (o outboxSection) resolve(path string, database databaseURL) Outbox {
	outbox := Outbox{
		Enabled:       bool(o.Enabled.value),
		PollInterval:  time.Duration(o.PollInterval.value),
		BatchSize:     int(o.BatchSize.value),
		PurgeInterval: time.Duration(o.PurgeInterval.value),
		Retention:     time.Duration(o.Retention.value),
		MaxAttempts:   int(o.MaxAttempts.value),
	}
	for _, table := range o.Tables.value {
		outbox.Tables = append(outbox.Tables, OutboxTable{
			Name:           table.value.Name.value,
			DropUnroutable: table.value.Unroutable.value == dropUnroutable,
			Origin:         table.at.in(path),
			DatabaseURL:    Secret(cmp.Or(table.value.DatabaseURL.value, database)),
			OrderBy:        Column(table.value.OrderBy.value),
			Columns:        table.value.Columns.resolve(table.value.OrderBy.given),
		})
	}
	return outbox
}

func (q *queueEntry) consumer() string {
	return cmp.Or(string(q.Consumer.value), string(q.Name.value))
}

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
		Retry: Retry{
			MaxAttempts: int(q.Retry.MaxAttempts.value),
			Initial:     time.Duration(q.Retry.Initial.value),
			Multiplier:  float64(q.Retry.Multiplier.value),
			Max:         time.Duration(q.Retry.Max.value),
		},
		Dedup: Dedup{
			Store:     q.Dedup.Store.value,
			Table:     q.Dedup.Table.value,
			Retention: time.Duration(q.Dedup.Retention.value),
			URL:       Secret(q.Dedup.URL.value),
		},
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

func resolveWebhook(section setting[webhookSection], dir folder) *Webhook {
	if !section.given {
		return nil
	}
	w := section.value
	webhook := &Webhook{
		URL: Secret(w.URL.value), Secrets: texts[Secret](w.Secret), Headers: secrets(w.Headers),
		Method: string(w.Method.value), CloudEvents: w.Format.value == cloudEvents,
		TokenFile: dir.optional(w.TokenFile), Proxy: Secret(w.Proxy.value), TLS: w.TLS.loaded,
	}
	if w.Statuses.given {
		webhook.Statuses = map[int]message.Kind{}
	}
	for code, kind := range w.Statuses.value {
		webhook.Statuses[int(code)] = message.Kind(kind)
	}
	if o := w.OAuth2.value; w.OAuth2.given {
		webhook.OAuth2 = &OAuth2{
			TokenURL: Secret(o.TokenURL.value), Scopes: texts[string](o.Scopes), Params: secrets(o.Params),
			ClientID: string(o.ClientID.value), ClientSecret: Secret(o.ClientSecret.value),
		}
	}
	return webhook
}

func resolveWasm(section setting[wasmSection], dir folder) *Wasm {
	if !section.given {
		return nil
	}
	w := section.value
	wasm := &Wasm{
		Path:       dir.resolve(string(w.Path.value)),
		SHA256:     string(w.SHA256.value),
		Config:     secrets(w.Config),
		Memory:     int64(w.Memory.value),
		AllowHosts: texts[string](w.AllowHosts),
	}
	if w.SQL.given {
		wasm.SQL = map[string]Statement{}
	}
	for name, s := range w.SQL.value {
		resolved := Statement{SQL: string(s.Statement.value)}
		if s.Rows.given {
			resolved.Rows = new(int(s.Rows.value))
		}
		wasm.SQL[string(name)] = resolved
	}
	return wasm
}

func texts[To, From ~string](items list[From]) []To {
	var out []To
	for _, item := range items.value {
		out = append(out, To(item.value))
	}
	return out
}

func secrets[K, V ~string](named pairs[K, V]) map[string]Secret {
	out := make(map[string]Secret, len(named.value))
	for key, value := range named.value {
		out[string(key)] = Secret(value)
	}
	return out
}
