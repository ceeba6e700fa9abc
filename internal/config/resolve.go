package config

import (
	"cmp"
	"crypto/tls"
	"log/slog"
	"math"
	"time"
)

// The defaults that follow from other settings.
const (
	prefetchFactor = 32             // times concurrency
	maxPrefetch    = math.MaxUint16 // the width of AMQP's field

	shutdownMargin    = 5 * time.Second  // beyond the longest call, to record and ack it
	relayOnlyShutdown = 25 * time.Second // when no queue is consumed
)

// resolve turns a file with no problems into a Config.
func (f *file) resolve(path string, dir folder, brokerTLS *tls.Config) *Config {
	c := &Config{
		Path:      path,
		Producer:  string(f.Producer.value),
		Broker:    Broker{URLs: texts[Secret](f.Broker.URL), TLS: brokerTLS},
		Database:  Database{URL: Secret(f.Database.URL.value), MaxConnections: int(f.Database.MaxConnections.value)},
		Exchanges: Exchanges{Events: string(f.Exchanges.Events.value), DeadLetter: string(f.Exchanges.DeadLetter.value)},
		Outbox:    f.Outbox.resolve(),
		Admin:     Admin{Listen: string(f.Admin.Listen.value)},
		Log:       Log{Level: slog.Level(f.Log.Level.value), Format: string(f.Log.Format.value)},
	}
	var drain time.Duration
	for _, entry := range f.Queues.value {
		q := entry.value.resolve(entry.at.in(path), dir)
		if q.Consumed() {
			drain = max(drain, q.Timeout+shutdownMargin)
		}
		c.Queues = append(c.Queues, q)
	}
	c.ShutdownTimeout = cmp.Or(time.Duration(f.ShutdownTimeout.value), drain, relayOnlyShutdown)
	return c
}

func (o outboxSection) resolve() Outbox {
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
		})
	}
	return outbox
}

func (q *queueEntry) consumer() string {
	return cmp.Or(string(q.Consumer.value), string(q.Name.value))
}

func (q *queueEntry) resolve(origin string, dir folder) Queue {
	queue := Queue{
		Name:        string(q.Name.value),
		Origin:      origin,
		Bind:        texts[string](q.Bind),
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
	if w := q.Webhook.value; q.Webhook.given {
		queue.Webhook = &Webhook{URL: Secret(w.URL.value), Secrets: texts[Secret](w.Secret), Headers: secrets(w.Headers)}
	}
	if w := q.Wasm.value; q.Wasm.given {
		queue.Wasm = w.resolve(dir)
	}
	return queue
}

func (w wasmSection) resolve(dir folder) *Wasm {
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
