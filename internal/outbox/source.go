package outbox

import (
	"context"
	"time"
)

// Source is where the rows of one table come from, and where their dispositions are recorded.
// It decides nothing. A row that it hands out is in no other batch, on this host or another, until
// its batch ends, and is handed out again unless a disposition was recorded for it.
//
// To add a source, implement this in a package beside pgpoll, and open it in package host.
// Without order-by, several batches are taken at once; with it, one at a time.
type Source interface {
	// AnyDue is a cheap question for a quiet table. A source that cannot tell says true.
	AnyDue(ctx context.Context) (bool, error)
	// Take returns the next rows that are due. Unless it fails, the caller must End the batch's Tx.
	Take(ctx context.Context, request Request) (Batch, error)
	// Record records the dispositions of rows whose batch has ended without its Commit.
	Record(ctx context.Context, rows []*Row) error
	// Postpone makes a row due after a delay, and changes nothing else of it.
	Postpone(ctx context.Context, id string, delay time.Duration) error
	// Refusal reports whether an error of Record or Postpone means that the table refuses the
	// change to some row. The cause that it returns quotes nothing of the row.
	Refusal(err error) (cause string, refused bool)
	// Purge deletes the published rows that are past their retention, and returns how many they were.
	Purge(ctx context.Context) (int64, error)
}

// Request says which rows a batch may have.
type Request struct {
	Limit int
	Skip  []string // ids of rows that are due, but must be left
}

// Batch is the rows that the relay publishes together.
type Batch struct {
	Tx   Tx
	Rows []*Row // each after the row that it follows
	// Locked is how many rows were taken. It exceeds len(Rows) if some were too large to read with the rest.
	Locked int
	// Blocking is set if the key or sequence of these rows cannot be computed. No other row can be
	// put in order while they are pending, so they fail at their first attempt. It says why.
	Blocking error
}

// Tx keeps a batch's rows from other batches.
type Tx interface {
	// Commit records the dispositions of the rows, all or none. Pending rows are left as they are.
	Commit(ctx context.Context, rows []*Row) error
	// End gives up what was not committed. It may be called twice.
	End(ctx context.Context)
}
