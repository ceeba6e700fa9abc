package admin

import (
	"time"

	"github.com/kzhost/kzhost/internal/consumer"
	"github.com/kzhost/kzhost/internal/ingest"
	"github.com/kzhost/kzhost/internal/ops"
)

// Host is the running host, as the API sees it. A reload changes what its methods return.
type Host interface {
	// Operator returns the operator for the current file, and a function to call when done with it.
	Operator() (operator *ops.Operator, done func())
	// Publisher is Operator for publishing events.
	Publisher() (publisher *ingest.Publisher, done func())
	Activity() Activity
	// SetPaused stops or resumes consuming a queue on this host. It reports
	// whether this host has a consumer for that queue.
	SetPaused(queue string, paused bool) bool
}

// Activity is what this host has done, and is doing. Its counts only grow, but
// start again when a reload replaces their queue or relay.
type Activity struct {
	At     time.Time           `json:"at"`
	Down   []string            `json:"down"` // as on /readyz
	Relays []RelayActivity     `json:"relays"`
	Queues []consumer.Activity `json:"queues"`
}

// RelayActivity is the work of one outbox table's relay.
type RelayActivity struct {
	Table     string `json:"table"`
	Published int64  `json:"published"`
}
