// Package config turns kzhost.yaml into resolved values. A Config that Load
// returns is complete and consistent: every default is filled in, so no other
// package knows one.
package config

import (
	"crypto/tls"
	"log/slog"
	"time"
)

// Config is the whole of kzhost.yaml, resolved.
type Config struct {
	Path            string // of the file, as it was given
	Producer        string
	Broker          Broker
	Database        Database
	Exchanges       Exchanges
	Outbox          Outbox
	Queues          []Queue
	Admin           Admin
	Log             Log
	ShutdownTimeout time.Duration
}

// Broker says how to reach RabbitMQ.
type Broker struct {
	URLs []Secret    // the nodes of one cluster; at least one
	TLS  *tls.Config // nil unless broker.tls is set
}

// Database says how to reach PostgreSQL.
type Database struct {
	URL            Secret // empty if there is no database
	MaxConnections int    // at least 2
}

// Exchanges names the two exchanges that every queue uses.
type Exchanges struct {
	Events     string
	DeadLetter string
}

// Outbox holds the relay's settings.
type Outbox struct {
	Enabled       bool
	PollInterval  time.Duration
	BatchSize     int
	PurgeInterval time.Duration
	Retention     time.Duration // 0 deletes a row as it is published
	MaxAttempts   int
	Tables        []OutboxTable
}

// OutboxTable is one table to relay.
type OutboxTable struct {
	Name           TableName
	DropUnroutable bool
}

// TableName is a table's name as PostgreSQL's catalog has it: unquoted, and
// folded to lower case unless it was written in quotes.
type TableName struct {
	Schema string // empty: found through the search path
	Name   string
}

// Queue is one queue, with the top-level retry and dedup settings merged in.
type Queue struct {
	Name        string
	Origin      string // where the file declares it, for errors: "kzhost.yaml:12: queues[0]"
	Bind        []string
	Consumer    string
	Concurrency int
	Prefetch    int
	Rate        float64 // calls a second at most; 0 for no limit
	Timeout     time.Duration
	Pause       bool
	Enabled     bool
	OnDone      string // SQL that commits with the dedup record
	Retry       Retry
	Dedup       Dedup
	Webhook     *Webhook // at most one of Webhook and Wasm is set
	Wasm        *Wasm
}

// Consumed reports whether this host consumes the queue, or only declares it.
func (q Queue) Consumed() bool {
	return q.Enabled && (q.Webhook != nil || q.Wasm != nil)
}

// CanEmit reports whether the queue's handler has an outbox to emit events into,
// and a transaction to do it in.
func (c *Config) CanEmit(q Queue) bool {
	return q.Wasm != nil && q.Dedup.Store == StorePostgres && len(c.Outbox.Tables) > 0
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
	URL     Secret
	Secrets []Secret // each "whsec_" and base64
	Headers map[string]Secret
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

// Admin holds the settings of the HTTP listener.
type Admin struct {
	Listen string // empty for no listener
}

// Log holds the settings of the log.
type Log struct {
	Level  slog.Level
	Format string // auto, text or json
}
