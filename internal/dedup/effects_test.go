package dedup_test

import (
	"errors"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/kzhost/kzhost/internal/dedup"
	"github.com/kzhost/kzhost/internal/sqldb"
	"github.com/kzhost/kzhost/internal/sqldb/pg"
)

// bank is a database of wallets 0 to 9, none of which may be overdrawn.
type bank struct {
	*pg.Pool
	credit *sqldb.Statement
}

func newBank(t *testing.T) bank {
	t.Helper()
	t.Parallel()
	b := bank{Pool: migrated(t)}
	_, err := b.Exec(t.Context(), `
		CREATE TABLE wallets (id int PRIMARY KEY, balance bigint NOT NULL CHECK (balance >= 0));
		INSERT INTO wallets SELECT generate_series(0, 9), 0;
		CREATE TABLE tickets (n int UNIQUE DEFERRABLE INITIALLY DEFERRED)`)
	must(t, err)
	b.credit = b.prepare(t, "UPDATE wallets SET balance = balance + $1 WHERE id = $2")
	return b
}

func (b bank) prepare(t *testing.T, sql string) *sqldb.Statement {
	t.Helper()
	s, err := b.Prepare(t.Context(), sqldb.Statement{Label: "statement", SQL: sql, Rows: new(1)})
	must(t, err)
	return s
}

func (b bank) credits(wallet int, amount string) sqldb.Call {
	return sqldb.Call{Statement: b.credit, Args: [][]byte{[]byte(amount), fmt.Append(nil, wallet)}}
}

func (b bank) expect(t *testing.T, total, done int) {
	t.Helper()
	var gotTotal, gotDone int
	must(t, b.QueryRow(t.Context(), "SELECT sum(balance), (SELECT count(*) FROM processed_messages) FROM wallets").Scan(&gotTotal, &gotDone))
	if gotTotal != total || gotDone != done {
		t.Errorf("the wallets hold %d after %d messages, want %d after %d", gotTotal, gotDone, total, done)
	}
}

// completeAll claims n messages, and then completes them all at once.
func completeAll(t *testing.T, s *dedup.Guard, prefix string, n int, effects func(i int) []sqldb.Call) []error {
	claims, errs := make([]*dedup.Claim, n), make([]error, n)
	for i := range claims {
		claims[i], errs[i] = s.Claim(t.Context(), fmt.Sprint(prefix, i))
	}
	var wg sync.WaitGroup
	for i, c := range claims {
		if c != nil {
			wg.Go(func() { errs[i] = c.Complete(t.Context(), effects(i)) })
		}
	}
	wg.Wait()
	return errs
}

func TestEffectsHappenOnceWhenTwoHostsComplete(t *testing.T) {
	b := newBank(t)
	stale := claim(t, onPostgres(t, b.Pool, ""), "m", nil)
	fresh := claim(t, onPostgres(t, b.Pool, "UPDATE kzhost_claims SET expires_at = '-infinity'"), "m", nil)
	must(t, fresh.Complete(t.Context(), []sqldb.Call{b.credits(1, "5")}))
	must(t, stale.Complete(t.Context(), []sqldb.Call{b.credits(1, "5")}))
	b.expect(t, 5, 1)
}

func TestABadStatementFailsItsMessageAloneAndWhole(t *testing.T) {
	b := newBank(t)
	ticket := sqldb.Call{Statement: b.prepare(t, "INSERT INTO tickets VALUES (1)")}
	s := onPostgres(t, b.Pool, "INSERT INTO tickets VALUES (1)")
	bad := map[int]sqldb.Call{7: b.credits(1, "-1000"), 8: b.credits(1, "1.5"), 20: b.credits(99, "1"), 33: ticket}
	for i, err := range completeAll(t, s, "m", 50, func(i int) []sqldb.Call {
		if call, ok := bad[i]; ok {
			return []sqldb.Call{b.credits(2, "1"), call}
		}
		return []sqldb.Call{b.credits(i%10, "1")}
	}) {
		_, isBad := bad[i]
		if _, failed := errors.AsType[*dedup.EffectError](err); failed != isBad || !isBad && err != nil || pg.IsBadData(err) != (isBad && i != 20) {
			t.Errorf("message %d: %v", i, err)
		}
	}
	b.expect(t, 46, 46)
}

func TestADeadlockIsRetriedAndFailsNoMessage(t *testing.T) {
	b := newBank(t)
	pause := sqldb.Call{Statement: b.prepare(t, "SELECT pg_sleep(0.5)")}
	var wg sync.WaitGroup
	for host := range 2 {
		s := onPostgres(t, b.Pool, "")
		wg.Go(func() {
			if err := completeAll(t, s, fmt.Sprint("host", host), 1, func(int) []sqldb.Call {
				return []sqldb.Call{b.credits(host, "1"), pause, b.credits(1-host, "1")}
			})[0]; err != nil {
				t.Error(err)
			}
		})
	}
	wg.Wait()
	b.expect(t, 4, 2)
}

func TestAMessageThatWaitsForALockHoldsUpNoOther(t *testing.T) {
	b := newBank(t)
	s := onPostgres(t, b.Pool, "")
	app, err := b.Pool.Pool.Begin(t.Context())
	must(t, err)
	_, err = app.Exec(t.Context(), "SELECT FROM wallets WHERE id = 0 FOR UPDATE")
	must(t, err)

	stuck := make(chan error)
	go func() {
		stuck <- completeAll(t, s, "stuck", 1, func(int) []sqldb.Call { return []sqldb.Call{b.credits(0, "100")} })[0]
	}()
	rounds := 0
	for began := time.Now(); time.Since(began) < 5*time.Second; rounds++ { // past many lock timeouts
		must(t, errors.Join(completeAll(t, s, fmt.Sprint(rounds, "."), 3, func(int) []sqldb.Call { return []sqldb.Call{b.credits(1, "1")} })...))
	}
	b.expect(t, 3*rounds, 3*rounds)
	must(t, app.Rollback(t.Context()))
	must(t, <-stuck)
	b.expect(t, 3*rounds+100, 3*rounds+1)
}

func TestADeferredConstraintThatWaitsForALockHoldsUpNoOther(t *testing.T) {
	b := newBank(t)
	_, err := b.Exec(t.Context(), "CREATE TABLE notes (wallet int REFERENCES wallets DEFERRABLE INITIALLY DEFERRED)")
	must(t, err)
	note, s := b.prepare(t, "INSERT INTO notes VALUES ($1)"), onPostgres(t, b.Pool, "")
	app, err := b.Pool.Pool.Begin(t.Context())
	must(t, err)
	defer func() { _ = app.Rollback(t.Context()) }()
	_, err = app.Exec(t.Context(), "SELECT FROM wallets WHERE id = 0 FOR UPDATE")
	must(t, err)

	claims := make([]*dedup.Claim, 3)
	for i := range claims {
		claims[i], err = s.Claim(t.Context(), fmt.Sprint("note", i))
		must(t, err)
		claims[i].Effects = []sqldb.Call{{Statement: note, Args: [][]byte{fmt.Append(nil, i)}}}
	}
	answers, err := s.SendCompletions(t.Context(), claims)
	must(t, err)
	for _, err := range answers {
		if _, alone := errors.AsType[*dedup.AloneError](err); !alone {
			t.Fatalf("the batch is not split: %v", err)
		}
	}
	for _, c := range claims[1:] {
		must(t, c.Complete(t.Context(), c.Effects))
	}
	must(t, app.Rollback(t.Context()))
	must(t, claims[0].Complete(t.Context(), claims[0].Effects))
	b.expect(t, 0, len(claims))
}

func TestALockOnTheClaimsIsNoFaultOfAMessage(t *testing.T) {
	b := newBank(t)
	s := onPostgres(t, b.Pool, "")
	c, err := s.Claim(t.Context(), "a")
	must(t, err)
	c.Effects = []sqldb.Call{b.credits(1, "1")}
	app, err := b.Pool.Pool.Begin(t.Context())
	must(t, err)
	defer func() { _ = app.Rollback(t.Context()) }()
	_, err = app.Exec(t.Context(), "LOCK kzhost_claims")
	must(t, err)
	if _, err := s.SendCompletions(t.Context(), []*dedup.Claim{c}); !pg.IsContention(err) {
		t.Errorf("the store's health would be %v", err)
	}
}

func TestABatchOfBadStatementsFailsEachAndCommitsTheRest(t *testing.T) {
	b := newBank(t)
	for i, err := range completeAll(t, onPostgres(t, b.Pool, ""), "m", 120, func(i int) []sqldb.Call {
		return []sqldb.Call{b.credits(i%10, [...]string{"1", "x", "-1000"}[i%3])}
	}) {
		if pg.IsBadData(err) != (i%3 > 0) || i%3 == 0 && err != nil {
			t.Errorf("message %d: %v", i, err)
		}
	}
	b.expect(t, 40, 40)
}
