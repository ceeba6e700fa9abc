package pgpoll

import (
	"errors"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/kzhost/kzhost/internal/outbox"
)

func TestOnlyABatchWithAFailedRowWaitsForTheDisk(t *testing.T) {
	t.Parallel()
	for _, result := range []outbox.Result{outbox.Published, outbox.Dropped, outbox.Retried, outbox.Failed} {
		var b pgx.Batch
		records{}.record([]*outbox.Row{{Disposition: outbox.Disposition{Result: outbox.Published}}, {Disposition: outbox.Disposition{Result: result}, Err: errors.New("refused")}})(&b)
		if waits := b.QueuedQueries[0].SQL != hurrySQL; waits != (result == outbox.Failed) {
			t.Errorf("with result %d, waiting for the disk is %t", result, waits)
		}
	}
}
