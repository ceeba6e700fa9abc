// Package config turns kzhost.yaml into resolved values. A Config that Load returns is complete and
// consistent: every default is filled in, so no other package knows one.
//
// # Adding a key
//
// Each section of the YAML has a file here, such as section_outbox.go or section_webhook.go; the
// top level and the smallest sections are in config.go. In that file:
//
//  1. Add a field to the section's struct, such as outboxSection. Its tags give the key, default
//     and range. Its type parses the text: use one of values.go, or write a parse method.
//  2. Add a field to the exported struct, such as Outbox, and fill it in the section's resolve.
//  3. If the key can conflict with another, add the rule to the section's check.
//
// Then add its row to docs/configuration.md, which a test compares with the tags, and set it in
// testdata/full.yaml. Errors with line numbers, ${...}, the JSON Schema and, for a key outside a
// list, its KZHOST_* variable need no code. A field of step 1 looks like this:
//
//	BatchSize setting[integer] `key:"batch-size" default:"1000" min:"1" max:"100000"`
//
// The other tags are:
//
//   - required: the key may not be left out.
//   - shorthand: this key's value may be written in place of its whole section, as in
//     "webhook: https://...". It must be the section's first field.
//   - stand-in: the key holds an address or a secret, and LoadOffline replaces its value with one
//     that begins with this text.
package config

import (
	"cmp"
	"errors"
	"log/slog"
	"net"
	"strings"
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
	Contracts       Contracts
	Admin           Admin
	Log             Log
	ShutdownTimeout time.Duration
}

// file is the top level of kzhost.yaml, as written.
type file struct {
	Producer        setting[name]     `key:"producer"`
	Broker          brokerSection     `key:"broker"`
	Database        databaseSection   `key:"database"`
	Exchanges       exchangesSection  `key:"exchanges"`
	Retry           retrySection      `key:"retry"`
	Dedup           dedupSection      `key:"dedup"`
	Outbox          outboxSection     `key:"outbox"`
	Queues          list[queueEntry]  `key:"queues"`
	Contracts       contractsSection  `key:"contracts"`
	Admin           adminSection      `key:"admin"`
	Log             logSection        `key:"log"`
	ShutdownTimeout setting[duration] `key:"shutdown-timeout" min:"1ms"`
}

// check applies the rules that span settings. Each rule skips values that have already been
// reported, so that one mistake gives one error.
func (f *file) check(p *problems) {
	f.Broker.check(p)
	f.Exchanges.check(p)
	f.Retry.check(p)
	f.checkOutbox(p)
	for _, q := range f.Queues.value {
		q.value.check(f.Database, p)
		q.value.checkTopology(f.Exchanges, p)
		if q.value.Expects.usable() && !f.Contracts.Dir.given {
			p.addf(q.value.Expects.at, "needs contracts.dir, the schemas that it is compared with")
		}
	}
	checkQueueNames(f.Queues.value, p)
	checkDeadLetterRoutes(f.Queues.value, f.Exchanges, p)
	checkRetentions(f.Queues.value, p)
}

// The default shutdown-timeout follows from the queues' timeouts.
const (
	shutdownMargin    = 5 * time.Second  // beyond the longest call, to record and ack it
	relayOnlyShutdown = 25 * time.Second // when no queue is consumed
)

// resolve turns a file with no problems into a Config.
func (f *file) resolve(path string, dir folder) *Config {
	c := &Config{
		Path:      path,
		Producer:  string(f.Producer.value),
		Broker:    f.Broker.resolve(),
		Database:  Database{URL: Secret(f.Database.URL.value), MaxConnections: int(f.Database.MaxConnections.value)},
		Exchanges: f.Exchanges.resolve(path),
		Outbox:    f.Outbox.resolve(path, f.Database.URL.value),
		Contracts: Contracts{Dir: dir.optional(f.Contracts.Dir), IgnoreFormats: f.Contracts.Formats.value == ignoreFormats},
		Admin:     Admin{Listen: string(f.Admin.Listen.value), Token: Secret(f.Admin.Token.value)},
		Log:       Log{Level: slog.Level(f.Log.Level.value), Format: string(f.Log.Format.value)},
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

// Queue returns the queue of that name, if the file has one.
func (c *Config) Queue(name string) (Queue, bool) {
	for _, q := range c.Queues {
		if q.Name == name {
			return q, true
		}
	}
	return Queue{}, false
}

// HomeTable returns the first outbox table in database.url: the one that kzhost
// itself writes events to.
func (c *Config) HomeTable() (OutboxTable, bool) {
	for _, t := range c.Outbox.Tables {
		if t.DatabaseURL == c.Database.URL {
			return t, true
		}
	}
	return OutboxTable{}, false
}

// CanEmit reports whether the queue's handler has an outbox to emit events into,
// and a transaction to do it in.
func (c *Config) CanEmit(q Queue) bool {
	_, home := c.HomeTable()
	return q.Wasm != nil && q.Dedup.Store == StorePostgres && home
}

// Database says how to reach PostgreSQL.
type Database struct {
	URL            Secret // empty if there is no database
	MaxConnections int    // at least 2
}

type databaseSection struct {
	URL            setting[databaseURL] `key:"url" stand-in:"postgres://unused.invalid/"`
	MaxConnections setting[integer]     `key:"max-connections" default:"10" min:"2" max:"10000"`
}

// Contracts says where the events' JSON Schemas are, and how to read them.
type Contracts struct {
	Dir           string // empty for no contracts
	IgnoreFormats bool   // the format keyword is only an annotation
}

type contractsSection struct {
	Dir     setting[text]    `key:"dir"`
	Formats setting[formats] `key:"formats" default:"enforce"`
}

type formats string

func (f *formats) parse(text string) error { return choose(f, text, "enforce", ignoreFormats) }

const ignoreFormats = "ignore"

// Admin holds the settings of the HTTP listener.
type Admin struct {
	Listen string // empty for no listener
	Token  Secret // empty for no API and no console
}

type adminSection struct {
	Listen setting[listenAddress] `key:"listen" default:"127.0.0.1:9464"`
	Token  setting[token]         `key:"token" stand-in:"unused"`
}

// listenAddress is empty for no listener.
type listenAddress string

func (a *listenAddress) parse(text string) error {
	var on boolean
	if on.parse(text) == nil && !on {
		return nil
	}
	*a = listenAddress(text)
	if host, port, err := net.SplitHostPort(text); err != nil || !isPort(port) || strings.ContainsAny(host, " /") {
		return errors.New("must be host:port, such as 127.0.0.1:9464 or :9464, or false for no listener")
	}
	return nil
}

// token is a bearer token.
type token string

func (t *token) parse(text string) error {
	*t = token(text)
	if strings.ContainsFunc(text, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return errors.New("must be ASCII with no space; make one with: openssl rand -hex 32")
	}
	return nil
}

// Log holds the settings of the log.
type Log struct {
	Level  slog.Level
	Format string // auto, text or json
}

type logSection struct {
	Level  setting[logLevel]  `key:"level" default:"info"`
	Format setting[logFormat] `key:"format" default:"auto"`
}

type logFormat string

func (f *logFormat) parse(text string) error { return choose(f, text, "auto", "text", "json") }

type logLevel slog.Level

func (l *logLevel) parse(text string) error {
	if err := choose(&text, text, "debug", "info", "warn", "error"); err != nil {
		return err
	}
	return (*slog.Level)(l).UnmarshalText([]byte(text))
}
