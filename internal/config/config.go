// Package config turns kzhost.yaml into resolved values. A Config that Load
// returns is complete and consistent: every default is filled in, so no other
// package knows one.
package config

import (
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
	Contracts       Contracts
	Admin           Admin
	Log             Log
	ShutdownTimeout time.Duration
}

// Broker says how to reach RabbitMQ.
type Broker struct {
	URLs          []Secret // the nodes of one cluster; at least one
	TLS           TLS
	ManagementURL Secret // empty if there is none
	Declare       bool   // false: kzhost declares nothing at all, whatever a queue says
}

// Database says how to reach PostgreSQL.
type Database struct {
	URL            Secret // empty if there is no database
	MaxConnections int    // at least 2
}

// Exchanges names the exchanges that kzhost declares.
type Exchanges struct {
	Events     string
	DeadLetter string
	Others     []Exchange
}

// Exchange is an exchange beside the two that queues use by default.
type Exchange struct {
	Name, Type string
	Origin     string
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

// Contracts says where the events' JSON Schemas are, and how to read them.
type Contracts struct {
	Dir           string // empty for no contracts
	IgnoreFormats bool   // the format keyword is only an annotation
}

// Admin holds the settings of the HTTP listener.
type Admin struct {
	Listen string // empty for no listener
	Token  Secret // empty for no API and no console
}

// Log holds the settings of the log.
type Log struct {
	Level  slog.Level
	Format string // auto, text or json
}
