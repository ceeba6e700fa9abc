package dedup

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/kzhost/kzhost/internal/pg"
)

func onPostgres(t *testing.T, pool *pg.Pool, alter string) *Store {
	t.Helper()
	_, err := pool.Exec(t.Context(), alter)
	must(t, err)
	backend, err := Postgres(t.Context(), pool, pool, queueOf("c", time.Hour))
	must(t, err)
	return frozenHost(t, backend, leaseDuration)
}

// The claim takes its snapshot before the completion commits, and then waits for it.
func TestNoClaimIsGrantedAfterARivalsCompletion(t *testing.T) {
	t.Parallel()
	pool := migrated(t)
	s := onPostgres(t, pool, "INSERT INTO kzhost_claims VALUES ('m', 'c', 1, now() + '1h')")
	rival, err := pool.Pool.Begin(t.Context())
	must(t, err)
	var pid int
	must(t, rival.QueryRow(t.Context(), `
		WITH done AS (INSERT INTO processed_messages VALUES ('c', 'm')), dropped AS (DELETE FROM kzhost_claims)
		SELECT pg_backend_pid()`).Scan(&pid))

	answer := make(chan error)
	go func() {
		_, err := s.Claim(t.Context(), "m")
		answer <- err
	}()
	for waiting := false; !waiting; {
		must(t, pool.QueryRow(t.Context(), "SELECT EXISTS (SELECT FROM pg_stat_activity WHERE $1 = ANY (pg_blocking_pids(pid)))", pid).Scan(&waiting))
	}
	must(t, rival.Commit(t.Context()))
	if err := <-answer; !errors.Is(err, ErrDone) {
		t.Errorf("got %v", err)
	}
	var claims int
	if must(t, pool.QueryRow(t.Context(), "SELECT count(*) FROM kzhost_claims").Scan(&claims)); claims != 0 {
		t.Errorf("%d claims are left", claims)
	}
}

func TestARejectedRecordWaitsAloneUntilTheTableIsMended(t *testing.T) {
	t.Parallel()
	pool := migrated(t)
	s := onPostgres(t, pool, "ALTER TABLE processed_messages ADD CONSTRAINT picky CHECK (message_id <> 'm17')")
	results := make(chan []error)
	go func() { results <- completeAll(t, s, "m", 40, func(int) []pg.Call { return nil }) }()
	for done := 0; done < 39 || s.opts.Health.Err() == nil; time.Sleep(10 * time.Millisecond) {
		must(t, pool.QueryRow(t.Context(), "SELECT count(*) FROM processed_messages").Scan(&done))
	}
	_, err := pool.Exec(t.Context(), "ALTER TABLE processed_messages DROP CONSTRAINT picky")
	must(t, err)
	must(t, errors.Join(<-results...))
	claim(t, s, "m17", ErrDone)
}

func TestTheKitsRecordsCountAndItsNarrowColumnsWork(t *testing.T) {
	t.Parallel()
	s := onPostgres(t, migrated(t), `
		ALTER TABLE processed_messages ALTER message_id TYPE varchar(64);
		INSERT INTO processed_messages VALUES ('c', repeat('é', 64))`)
	claim(t, s, strings.Repeat("é", 64), ErrDone)
	must(t, claim(t, s, strings.Repeat("é", 65), nil).Complete(t.Context(), nil))
	claim(t, s, strings.Repeat("é", 65), ErrDone)
}
