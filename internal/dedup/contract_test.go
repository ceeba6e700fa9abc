package dedup

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/kzhost/kzhost/internal/config"
	"github.com/kzhost/kzhost/internal/health"
	"github.com/kzhost/kzhost/internal/sqldb/pg"
	"github.com/kzhost/kzhost/internal/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

func must(t rapid.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func queueOf(consumer string, retention time.Duration) config.Queue {
	return config.Queue{Consumer: consumer, Dedup: config.Dedup{Table: config.TableName{Name: "processed_messages"}, Retention: retention}}
}

func migrated(t *testing.T) *pg.Pool {
	t.Helper()
	pool, err := pg.Open(context.WithoutCancel(t.Context()), config.Secret(testenv.Database(t)), 6)
	must(t, err)
	t.Cleanup(pool.Close)
	q := queueOf("c", 0)
	for _, statement := range append(ProcessedTable(q).CreateSQL(), ClaimsTable(q).CreateSQL()...) {
		_, err := pool.Exec(t.Context(), statement)
		must(t, err)
	}
	return pool
}

// opener returns backends on one server.
type opener func(consumer string, retention time.Duration) Backend

// eachBackend runs a test of the contract on every backend.
func eachBackend(t *testing.T, test func(*testing.T, opener)) {
	t.Helper()
	t.Parallel()
	t.Run("memory", func(t *testing.T) {
		t.Parallel()
		test(t, func(_ string, retention time.Duration) Backend { return Memory(retention, nil) })
	})
	t.Run("postgres", func(t *testing.T) {
		t.Parallel()
		pool := migrated(t)
		test(t, func(consumer string, retention time.Duration) Backend {
			backend, err := Postgres(t.Context(), pool, pool, queueOf(consumer, retention))
			must(t, err)
			return backend
		})
	})
	t.Run("redis", func(t *testing.T) {
		t.Parallel()
		client, err := OpenRedis(config.Secret(testenv.Redis(t)))
		must(t, err)
		t.Cleanup(func() { client.Close() })
		run := fmt.Sprint(time.Now().UnixNano()) // the server may be shared
		test(t, func(consumer string, retention time.Duration) Backend {
			return Redis(client, queueOf(run+consumer, retention))
		})
	})
}

// frozenHost returns a store that renews nothing.
func frozenHost(t *testing.T, backend Backend, lease time.Duration) *Store {
	log := slog.New(slog.DiscardHandler)
	s := New(t.Context(), backend, Options{PurgeInterval: time.Hour, Health: health.NewBoard(log).Add("store"), Log: log})
	s.lease, s.since = lease, time.Now().Add(-time.Hour)
	return s
}

func liveHost(t *testing.T, backend Backend, lease time.Duration) *Store {
	s := frozenHost(t, backend, lease)
	var running sync.WaitGroup
	running.Go(func() { _ = s.Run(t.Context()) })
	t.Cleanup(running.Wait)
	return s
}

func claim(t *testing.T, s *Store, id string, want error) *Claim {
	t.Helper()
	c, err := s.Claim(t.Context(), id)
	if !errors.Is(err, want) {
		t.Fatalf("claim of %.20q: got %v, want %v", id, err, want)
	}
	return c
}

func TestOnlyACompletionMeansDone(t *testing.T) {
	eachBackend(t, func(t *testing.T, open opener) {
		backend := open("c", time.Hour)
		a, b := liveHost(t, backend, leaseDuration), liveHost(t, backend, leaseDuration)
		first := claim(t, a, "m", nil)
		claim(t, a, "m", ErrBusy)
		claim(t, b, "m", ErrBusy)
		first.Release(t.Context())
		must(t, claim(t, b, "m", nil).Complete(t.Context(), nil))
		claim(t, a, "m", ErrDone)
		claim(t, b, "m", ErrDone)
		claim(t, liveHost(t, open("another consumer", time.Hour), leaseDuration), "m", nil)
	})
}

func TestAClaimOutlastsItsLeaseWhileItsHostLives(t *testing.T) {
	eachBackend(t, func(t *testing.T, open opener) {
		const lease = 4 * time.Second
		backend := open("c", time.Hour)
		held := claim(t, liveHost(t, backend, lease), "m", nil)
		time.Sleep(lease * 3 / 2)
		claim(t, liveHost(t, backend, lease), "m", ErrBusy)
		must(t, held.Context().Err())
	})
}

func TestAFrozenHostLosesItsClaimAndDropsNoOneElses(t *testing.T) {
	eachBackend(t, func(t *testing.T, open opener) {
		backend := open("c", time.Hour)
		rival := liveHost(t, backend, leaseDuration)
		stale := claim(t, frozenHost(t, backend, 4*time.Second), "m", nil)
		call := stale.Context()
		for _, err := rival.Claim(t.Context(), "m"); err != nil; _, err = rival.Claim(t.Context(), "m") {
			time.Sleep(20 * time.Millisecond)
		}
		if call.Err() == nil {
			t.Error("the first call was still running when the second began")
		}
		stale.Release(t.Context())
		claim(t, liveHost(t, backend, leaseDuration), "m", ErrBusy)
	})
}

func TestAnyIDIsHandledOnce(t *testing.T) {
	long := strings.Repeat("x", 300)
	ids := []string{"a\x00b", "a\x00c", "\xff\xfe", "\xff\xfd", long + "1", long + "2", "'); DROP TABLE x; --", "é", "e", "E", "e ", "done", `{"a",b}`, "NULL"}
	eachBackend(t, func(t *testing.T, open opener) {
		s := liveHost(t, open("c", time.Hour), leaseDuration)
		for _, id := range ids {
			must(t, claim(t, s, id, nil).Complete(t.Context(), nil))
			claim(t, s, id, ErrDone)
		}
	})
}

func TestARecordIsForgottenAfterItsRetentionOnly(t *testing.T) {
	eachBackend(t, func(t *testing.T, open opener) {
		brief, lasting := open("brief", 50*time.Millisecond), open("lasting", time.Hour)
		for _, backend := range []Backend{brief, lasting} {
			must(t, claim(t, frozenHost(t, backend, leaseDuration), "m", nil).Complete(t.Context(), nil))
		}
		time.Sleep(100 * time.Millisecond)
		for _, backend := range []Backend{brief, lasting} {
			_, err := backend.purge(t.Context())
			must(t, err)
		}
		claim(t, frozenHost(t, brief, leaseDuration), "m", nil)
		claim(t, frozenHost(t, lasting, leaseDuration), "m", ErrDone)
	})
}

func TestRacingHostsHandleEachMessageOnce(t *testing.T) {
	eachBackend(t, func(t *testing.T, open opener) {
		backend := open("c", time.Hour)
		var calls [400]atomic.Int64
		var wg sync.WaitGroup
		for range 3 {
			s := liveHost(t, backend, leaseDuration)
			for i := range calls {
				wg.Go(func() {
					for {
						c, err := s.Claim(t.Context(), fmt.Sprint(i))
						switch {
						case err == nil && calls[i].Add(1) == 1:
							c.Release(t.Context())
						case err == nil:
							err = c.Complete(t.Context(), nil)
						case errors.Is(err, ErrDone):
							return
						}
						if err != nil && !errors.Is(err, ErrBusy) {
							t.Error(err)
							return
						}
					}
				})
			}
		}
		wg.Wait()
		for i := range calls {
			if n := calls[i].Load(); n != 2 {
				t.Fatalf("message %d had %d calls, want one that failed and one that was done", i, n)
			}
		}
	})
}

// Any order of requests, stale ones included, against a model of one key.
func TestBackendsAgreeWithTheModel(t *testing.T) {
	eachBackend(t, func(t *testing.T, open opener) {
		ctx, backend, keys := t.Context(), open("c", time.Hour), 0
		rapid.Check(t, func(t *rapid.T) {
			keys++
			key := backend.key(fmt.Sprint(keys))
			var holder, issued int64
			var done, expired, tookOver bool
			for _, op := range rapid.SliceOfN(rapid.SampledFrom([]string{"claim", "claim", "expire", "release", "complete"}), 1, 8).Draw(t, "ops") {
				token := issued + 1
				if op != "claim" {
					token = rapid.Int64Range(1, max(issued, 1)).Draw(t, "token")
				}
				issued = max(issued, token)
				leases := []lease{{key: key, token: token}}
				switch op {
				case "claim":
					var want error
					takeOver := rapid.Bool().Draw(t, "takeOver") || tookOver // a backend may keep the claim that it replaced
					switch {
					case done:
						want = ErrDone
					case holder != 0 && (!expired || !takeOver):
						want = ErrBusy
					default:
						holder, expired, tookOver = token, false, tookOver || holder != 0
					}
					got, err := backend.claim(ctx, leases, time.Hour, takeOver)
					if must(t, err); !errors.Is(got[0], want) {
						t.Fatalf("got %v, want %v", got[0], want)
					}
				case "expire":
					_, err := backend.renew(ctx, leases, -time.Second)
					must(t, err)
					expired = expired || token == holder
				case "release":
					must(t, backend.release(ctx, leases))
					if token == holder {
						holder = 0
					}
				case "complete":
					_, err := backend.complete(ctx, leases)
					must(t, err)
					done = true
				}
			}
		})
	})
}

func TestTheClaimsOfOneBatchAreRenewedTogether(t *testing.T) {
	t.Parallel()
	s := New(t.Context(), Memory(time.Hour, nil), Options{})
	shared := &grant{ctx: t.Context()}
	for n := range 10_000 {
		s.held[strconv.Itoa(n)] = &Claim{grant: shared}
	}
	// A renewal moves the clock of the whole grant, so a claim that it left out would lapse unseen.
	for range 20 {
		shared.at = time.Now().Add(-s.lease/3 + 20*time.Microsecond)
		if due := len(s.dueForRenewal()); due != 0 && due != len(s.held) {
			t.Fatalf("%d of the %d claims are due", due, len(s.held))
		}
	}
}
