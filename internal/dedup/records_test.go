package dedup_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/kzhost/kzhost/internal/config"
	"github.com/kzhost/kzhost/internal/dedup"
	"github.com/kzhost/kzhost/internal/dedup/postgres"
	"github.com/kzhost/kzhost/internal/dedup/redis"
	"github.com/kzhost/kzhost/internal/testenv"
)

// eachRecords runs a test on each store that can be read from outside a host.
func eachRecords(t *testing.T, test func(*testing.T, func(consumer string) (dedup.Store, dedup.Records))) {
	t.Helper()
	t.Parallel()
	t.Run("postgres", func(t *testing.T) {
		t.Parallel()
		pool := migrated(t)
		test(t, func(consumer string) (dedup.Store, dedup.Records) {
			store, err := postgres.New(t.Context(), pool, pool, queueOf(consumer, time.Hour))
			must(t, err)
			records, err := postgres.Records(t.Context(), pool, queueOf(consumer, time.Hour))
			must(t, err)
			return store, records
		})
	})
	t.Run("redis", func(t *testing.T) {
		t.Parallel()
		client, err := redis.Open(config.Secret(testenv.Redis(t)))
		must(t, err)
		t.Cleanup(func() { client.Close() })
		run := time.Now().String() // the server may be shared
		test(t, func(consumer string) (dedup.Store, dedup.Records) {
			q := queueOf(run+consumer, 48*time.Hour)
			return redis.New(client, q), redis.Records(client, q)
		})
	})
}

func wantRecords(t *testing.T, records dedup.Records, ids []string, want ...string) {
	t.Helper()
	found, err := records.Look(t.Context(), ids)
	must(t, err)
	var got []string
	for _, r := range found {
		got = append(got, map[dedup.Record]string{{}: "none", {Claimed: true}: "claimed", {Done: true}: "done"}[dedup.Record{Done: r.Done, Claimed: r.Claimed}])
		if r.Done && time.Since(r.DoneAt).Abs() > 10*time.Minute {
			t.Errorf("done at %v", r.DoneAt)
		}
	}
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestRecordsShowAndForgetOnlyTheirConsumersDoneMessages(t *testing.T) {
	eachRecords(t, func(t *testing.T, open func(string) (dedup.Store, dedup.Records)) {
		store, records := open("ours")
		otherStore, others := open("theirs")
		host, other := liveHost(t, store, time.Hour), liveHost(t, otherStore, time.Hour)
		awkward := "\x00\xff" + strings.Repeat("long", 100)
		ids := []string{"running", "done", "unseen", awkward, awkward + "running", "done"}
		claim(t, host, "running", nil)
		claim(t, host, awkward+"running", nil)
		must(t, claim(t, host, "done", nil).Complete(t.Context(), nil))
		must(t, claim(t, host, awkward, nil).Complete(t.Context(), nil))
		must(t, claim(t, other, "done", nil).Complete(t.Context(), nil))
		wantRecords(t, records, ids, "claimed", "done", "none", "done", "claimed", "done")

		must(t, records.Forget(t.Context(), ids))
		wantRecords(t, records, ids, "claimed", "none", "none", "none", "claimed", "none")
		wantRecords(t, others, ids[:2], "none", "done")
		claim(t, host, "done", nil)
	})
}

func TestADeadHostsClaimIsNotShownAsRunning(t *testing.T) {
	eachRecords(t, func(t *testing.T, open func(string) (dedup.Store, dedup.Records)) {
		store, records := open("c")
		_, err := store.Claim(t.Context(), []dedup.Lease{{Key: store.Key("m"), Token: 1}}, time.Millisecond, false)
		must(t, err)
		time.Sleep(10 * time.Millisecond) // past the lease
		wantRecords(t, records, []string{"m"}, "none")
	})
}

func TestRecordsNeedNoTableOfClaims(t *testing.T) {
	t.Parallel()
	pool := migrated(t)
	_, err := pool.Exec(t.Context(), `DROP TABLE kzhost_claims; INSERT INTO processed_messages VALUES ('kit', 'm')`)
	must(t, err)
	records, err := postgres.Records(t.Context(), pool, queueOf("kit", 0))
	must(t, err)
	wantRecords(t, records, []string{"m", "n"}, "done", "none")
}
