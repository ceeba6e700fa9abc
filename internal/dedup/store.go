// Package dedup makes sure that a message that was handled is not handled again,
// and that two copies of it never run at once.
//
// A consumer asks its Guard for a claim on a message's id, calls the handler, and then
// completes or releases the claim. A claim is a lease: it is renewed while it is held, so
// the claims of a dead host end by themselves. Only a completion says "done".
//
// The Guard does all the timing, batching and retrying, and a Store only keeps the records.
// To add a store, implement Store in a package below this one, list it in eachStore in
// contract_test.go, and open it in package host.
package dedup

import (
	"context"
	"errors"
	"time"

	"github.com/kzhost/kzhost/internal/sqldb"
)

var (
	// ErrDone means that the message was already handled.
	ErrDone = errors.New("already done")
	// ErrBusy means that another copy holds the claim. It may yet fail, so ask again.
	ErrBusy = errors.New("claimed by another copy")
	// ErrRejected means that the store refuses this message's key.
	ErrRejected = errors.New("the dedup store rejects this message")
)

// Store keeps one consumer's claims and done records. It works on batches, which
// hold no key twice. Those that it claims or completes are sorted by key.
type Store interface {
	// Key returns the form in which a message id is stored.
	Key(id string) string
	// Claim returns nil, ErrDone or ErrBusy for each lease; all have the same token. It never grants a
	// key whose completion has committed, and one whose lease has expired only if takeOver is set.
	Claim(ctx context.Context, leases []Lease, d time.Duration, takeOver bool) ([]error, error)
	// Renew extends those of the leases that are still ours, and returns their keys.
	// Given none, it still fails if the store could not record a completion.
	Renew(ctx context.Context, leases []Lease, d time.Duration) ([]string, error)
	// Complete records the keys as done, whoever holds them, ends our leases, and runs the effects of
	// those keys that were not done before, all in one transaction. If effects fail, it commits
	// nothing, and returns the cause for each key that may be to blame.
	Complete(ctx context.Context, leases []Lease) (blamed map[string]error, err error)
	// Release ends those of the leases that are still ours.
	Release(ctx context.Context, leases []Lease) error
	// Purge forgets the records that are past their retention, and returns how many they were.
	Purge(ctx context.Context) (int64, error)
	// Classify returns the class of an error that the store has returned.
	Classify(err error) sqldb.Class
}

// Lease is a claim as a store sees it. Only the token's holder can renew or end it.
type Lease struct {
	Key     string
	Token   int64
	Effects []sqldb.Call // of a completion; only a store in an SQL database is given any
}

// Record is what a store knows of one message.
type Record struct {
	Done    bool
	DoneAt  time.Time
	Claimed bool // a host holds a lease on it now
}

// Records is one consumer's store as an operator sees it: it takes no claim.
// Each call is one round trip, however many ids it has.
type Records interface {
	// Look returns a record for each id.
	Look(ctx context.Context, ids []string) ([]Record, error)
	// Forget deletes the done records of the ids, so that they can be handled again.
	Forget(ctx context.Context, ids []string) error
}

// Keys returns the key of each id.
func Keys(store Store, ids []string) []string {
	keys := make([]string, len(ids))
	for i, id := range ids {
		keys[i] = store.Key(id)
	}
	return keys
}
