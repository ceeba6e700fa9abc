package dedup_test

import (
	"context"
	"errors"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/kzhost/kzhost/internal/dedup"
	"github.com/kzhost/kzhost/internal/dedup/postgres"
	"github.com/kzhost/kzhost/internal/sqldb"
	"github.com/kzhost/kzhost/internal/sqldb/pg"
)

func onPostgres(t *testing.T, pool *pg.Pool, alter string) *dedup.Guard {
	t.Helper()
	_, err := pool.Exec(t.Context(), alter)
	must(t, err)
	store, err := postgres.New(t.Context(), pool, pool, queueOf("c", time.Hour))
	must(t, err)
	return frozenHost(t, store, dedup.LeaseDuration)
}

// Each begins its claim while the other's is still uncommitted, or would if it could.
func TestOfTwoClaimsAtOnceOnlyOneIsGranted(t *testing.T) {
	t.Parallel()
	pool := migrated(t)
	hosts := []*dedup.Guard{onPostgres(t, pool, ""), onPostgres(t, pool, `
		CREATE FUNCTION dawdle() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN PERFORM pg_sleep(0.5); RETURN NULL; END';
		CREATE TRIGGER dawdle AFTER INSERT ON kzhost_claims FOR EACH ROW EXECUTE FUNCTION dawdle()`)}
	answers := make(chan error)
	for _, s := range hosts {
		go func() {
			_, err := s.Claim(t.Context(), "m")
			answers <- err
		}()
	}
	if a, b := <-answers, <-answers; a != nil && b != nil || !errors.Is(errors.Join(a, b), dedup.ErrBusy) {
		t.Errorf("got %v and %v", a, b)
	}
}

func TestEndingOneClaimLeavesTheRestOfItsBatch(t *testing.T) {
	t.Parallel()
	pool := migrated(t)
	rival := onPostgres(t, pool, "")
	batch := []dedup.Lease{{Key: "a", Token: 1}, {Key: "b", Token: 1}, {Key: "c", Token: 1}}
	_, err := rival.Store().Claim(t.Context(), batch, time.Hour, true)
	must(t, err)
	must(t, rival.Store().Release(t.Context(), batch[:1]))
	_, err = rival.Store().Complete(t.Context(), batch[1:2])
	must(t, err)
	claim(t, rival, "a", nil).Release(t.Context())
	claim(t, rival, "b", dedup.ErrDone)
	claim(t, rival, "c", dedup.ErrBusy)

	must(t, rival.Store().Release(t.Context(), batch[2:]))
	var rows int
	if must(t, pool.QueryRow(t.Context(), "SELECT count(*) FROM kzhost_claims").Scan(&rows)); rows != 0 {
		t.Errorf("%d rows of claims are left", rows)
	}
}

func TestARejectedRecordWaitsAloneUntilTheTableIsMended(t *testing.T) {
	t.Parallel()
	pool := migrated(t)
	s := onPostgres(t, pool, "ALTER TABLE processed_messages ADD CONSTRAINT picky CHECK (message_id <> 'm17')")
	results := make(chan []error)
	go func() { results <- completeAll(t, s, "m", 40, func(int) []sqldb.Call { return nil }) }()
	for done := 0; done < 39 || s.Health() == nil; time.Sleep(10 * time.Millisecond) {
		must(t, pool.QueryRow(t.Context(), "SELECT count(*) FROM processed_messages").Scan(&done))
	}
	_, err := pool.Exec(t.Context(), "ALTER TABLE processed_messages DROP CONSTRAINT picky")
	must(t, err)
	must(t, errors.Join(<-results...))
	claim(t, s, "m17", dedup.ErrDone)
}

func TestTheKitsRecordsCountAndItsNarrowColumnsWork(t *testing.T) {
	t.Parallel()
	s := onPostgres(t, migrated(t), `
		ALTER TABLE processed_messages ALTER message_id TYPE varchar(64);
		INSERT INTO processed_messages VALUES ('c', repeat('é', 64))`)
	claim(t, s, strings.Repeat("é", 64), dedup.ErrDone)
	must(t, claim(t, s, strings.Repeat("é", 65), nil).Complete(t.Context(), nil))
	claim(t, s, strings.Repeat("é", 65), dedup.ErrDone)
}

func TestRenewalsGetPastAStreamOfCompletionsInTheirBatch(t *testing.T) {
	t.Parallel()
	s := onPostgres(t, migrated(t), `
		CREATE FUNCTION dawdle() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN PERFORM pg_sleep(0.05); RETURN NULL; END';
		CREATE TRIGGER dawdle AFTER DELETE ON kzhost_claims EXECUTE FUNCTION dawdle()`)
	batch := []dedup.Lease{{Key: "done", Token: 1}, {Key: "running", Token: 1}}
	_, err := s.Store().Claim(t.Context(), batch, time.Hour, true)
	must(t, err)
	ctx, stop := context.WithCancel(t.Context())
	var completing sync.WaitGroup
	defer completing.Wait()
	defer stop()
	completing.Go(func() {
		for ctx.Err() == nil {
			_, _ = s.Store().Complete(ctx, batch[:1]) // only its lock matters
		}
	})
	for range 10 {
		time.Sleep(20 * time.Millisecond)
		if renewed, err := s.Store().Renew(t.Context(), batch[1:], time.Hour); len(renewed) != 1 {
			t.Fatalf("not renewed: %v", err)
		}
	}
}
