package dedup_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/kzhost/kzhost/internal/config"
	"github.com/kzhost/kzhost/internal/dedup"
	"github.com/kzhost/kzhost/internal/dedup/memory"
	"github.com/kzhost/kzhost/internal/dedup/postgres"
	"github.com/kzhost/kzhost/internal/dedup/redis"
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
	for _, statement := range append(postgres.ProcessedTable(q).CreateSQL(), postgres.ClaimsTable(q).CreateSQL()...) {
		_, err := pool.Exec(t.Context(), statement)
		must(t, err)
	}
	return pool
}

// opener returns stores on one server.
type opener func(consumer string, retention time.Duration) dedup.Store

// eachStore runs a test of the contract on every store.
func eachStore(t *testing.T, test func(*testing.T, opener)) {
	t.Helper()
	t.Parallel()
	t.Run("memory", func(t *testing.T) {
		t.Parallel()
		test(t, func(_ string, retention time.Duration) dedup.Store { return memory.New(retention, nil) })
	})
	t.Run("postgres", func(t *testing.T) {
		t.Parallel()
		pool := migrated(t)
		test(t, func(consumer string, retention time.Duration) dedup.Store {
			store, err := postgres.New(t.Context(), pool, pool, queueOf(consumer, retention))
			must(t, err)
			return store
		})
	})
	t.Run("redis", func(t *testing.T) {
		t.Parallel()
		client, err := redis.Open(config.Secret(testenv.Redis(t)))
		must(t, err)
		t.Cleanup(func() { client.Close() })
		run := fmt.Sprint(time.Now().UnixNano()) // the server may be shared
		test(t, func(consumer string, retention time.Duration) dedup.Store {
			return redis.New(client, queueOf(run+consumer, retention))
		})
	})
}

// frozenHost returns a guard that renews nothing.
func frozenHost(t *testing.T, store dedup.Store, lease time.Duration) *dedup.Guard {
	log := slog.New(slog.DiscardHandler)
	s := dedup.New(t.Context(), store, dedup.Options{PurgeInterval: time.Hour, Health: health.NewBoard(log).Add("store"), Log: log})
	s.Settle(lease)
	return s
}

func liveHost(t *testing.T, store dedup.Store, lease time.Duration) *dedup.Guard {
	s := frozenHost(t, store, lease)
	var running sync.WaitGroup
	running.Go(func() { _ = s.Run(t.Context()) })
	t.Cleanup(running.Wait)
	return s
}

func claim(t *testing.T, s *dedup.Guard, id string, want error) *dedup.Claim {
	t.Helper()
	c, err := s.Claim(t.Context(), id)
	if !errors.Is(err, want) {
		t.Fatalf("claim of %.20q: got %v, want %v", id, err, want)
	}
	return c
}

func TestOnlyACompletionMeansDone(t *testing.T) {
	eachStore(t, func(t *testing.T, open opener) {
		store := open("c", time.Hour)
		a, b := liveHost(t, store, dedup.LeaseDuration), liveHost(t, store, dedup.LeaseDuration)
		first := claim(t, a, "m", nil)
		claim(t, a, "m", dedup.ErrBusy)
		claim(t, b, "m", dedup.ErrBusy)
		first.Release(t.Context())
		must(t, claim(t, b, "m", nil).Complete(t.Context(), nil))
		claim(t, a, "m", dedup.ErrDone)
		claim(t, b, "m", dedup.ErrDone)
		claim(t, liveHost(t, open("another consumer", time.Hour), dedup.LeaseDuration), "m", nil)
	})
}

func TestAClaimOutlastsItsLeaseWhileItsHostLives(t *testing.T) {
	eachStore(t, func(t *testing.T, open opener) {
		const lease = 4 * time.Second
		store := open("c", time.Hour)
		held := claim(t, liveHost(t, store, lease), "m", nil)
		time.Sleep(lease * 3 / 2)
		claim(t, liveHost(t, store, lease), "m", dedup.ErrBusy)
		must(t, held.Context().Err())
	})
}

func TestAFrozenHostLosesItsClaimAndDropsNoOneElses(t *testing.T) {
	eachStore(t, func(t *testing.T, open opener) {
		store := open("c", time.Hour)
		rival := liveHost(t, store, dedup.LeaseDuration)
		stale := claim(t, frozenHost(t, store, 4*time.Second), "m", nil)
		call := stale.Context()
		for _, err := rival.Claim(t.Context(), "m"); err != nil; _, err = rival.Claim(t.Context(), "m") {
			time.Sleep(20 * time.Millisecond)
		}
		if call.Err() == nil {
			t.Error("the first call was still running when the second began")
		}
		stale.Release(t.Context())
		claim(t, liveHost(t, store, dedup.LeaseDuration), "m", dedup.ErrBusy)
	})
}

func TestAnyIDIsHandledOnce(t *testing.T) {
	long := strings.Repeat("x", 300)
	ids := []string{"a\x00b", "a\x00c", "\xff\xfe", "\xff\xfd", long + "1", long + "2", "'); DROP TABLE x; --", "é", "e", "E", "e ", "done", `{"a",b}`, "NULL"}
	eachStore(t, func(t *testing.T, open opener) {
		s := liveHost(t, open("c", time.Hour), dedup.LeaseDuration)
		for _, id := range ids {
			must(t, claim(t, s, id, nil).Complete(t.Context(), nil))
			claim(t, s, id, dedup.ErrDone)
		}
	})
}

func TestARecordIsForgottenAfterItsRetentionOnly(t *testing.T) {
	eachStore(t, func(t *testing.T, open opener) {
		brief, lasting := open("brief", 50*time.Millisecond), open("lasting", time.Hour)
		for _, store := range []dedup.Store{brief, lasting} {
			must(t, claim(t, frozenHost(t, store, dedup.LeaseDuration), "m", nil).Complete(t.Context(), nil))
		}
		time.Sleep(100 * time.Millisecond)
		for _, store := range []dedup.Store{brief, lasting} {
			_, err := store.Purge(t.Context())
			must(t, err)
		}
		claim(t, frozenHost(t, brief, dedup.LeaseDuration), "m", nil)
		claim(t, frozenHost(t, lasting, dedup.LeaseDuration), "m", dedup.ErrDone)
	})
}

func TestRacingHostsHandleEachMessageOnce(t *testing.T) {
	eachStore(t, func(t *testing.T, open opener) {
		store := open("c", time.Hour)
		var calls [400]atomic.Int64
		var wg sync.WaitGroup
		for range 3 {
			s := liveHost(t, store, dedup.LeaseDuration)
			for i := range calls {
				wg.Go(func() {
					for {
						c, err := s.Claim(t.Context(), fmt.Sprint(i))
						switch {
						case err == nil && calls[i].Add(1) == 1:
							c.Release(t.Context())
						case err == nil:
							err = c.Complete(t.Context(), nil)
						case errors.Is(err, dedup.ErrDone):
							return
						}
						if err != nil && !errors.Is(err, dedup.ErrBusy) {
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
func TestStoresAgreeWithTheModel(t *testing.T) {
	eachStore(t, func(t *testing.T, open opener) {
		ctx, store, keys := t.Context(), open("c", time.Hour), 0
		rapid.Check(t, func(t *rapid.T) {
			keys++
			key := store.Key(fmt.Sprint(keys))
			var holder, issued int64
			var done, expired, tookOver bool
			for _, op := range rapid.SliceOfN(rapid.SampledFrom([]string{"claim", "claim", "expire", "release", "complete"}), 1, 8).Draw(t, "ops") {
				token := issued + 1
				if op != "claim" {
					token = rapid.Int64Range(1, max(issued, 1)).Draw(t, "token")
				}
				issued = max(issued, token)
				leases := []dedup.Lease{{Key: key, Token: token}}
				switch op {
				case "claim":
					var want error
					takeOver := rapid.Bool().Draw(t, "takeOver") || tookOver // a store may keep the claim that it replaced
					switch {
					case done:
						want = dedup.ErrDone
					case holder != 0 && (!expired || !takeOver):
						want = dedup.ErrBusy
					default:
						holder, expired, tookOver = token, false, tookOver || holder != 0
					}
					got, err := store.Claim(ctx, leases, time.Hour, takeOver)
					if must(t, err); !errors.Is(got[0], want) {
						t.Fatalf("got %v, want %v", got[0], want)
					}
				case "expire":
					_, err := store.Renew(ctx, leases, -time.Second)
					must(t, err)
					expired = expired || token == holder
				case "release":
					must(t, store.Release(ctx, leases))
					if token == holder {
						holder = 0
					}
				case "complete":
					_, err := store.Complete(ctx, leases)
					must(t, err)
					done = true
				}
			}
		})
	})
}
