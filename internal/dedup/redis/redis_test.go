package redis

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/kzhost/kzhost/internal/config"
	"github.com/kzhost/kzhost/internal/dedup"
	"github.com/kzhost/kzhost/internal/testenv"
)

func TestARedisThatIsFullIsNotHealthy(t *testing.T) {
	t.Parallel()
	q := config.Queue{Consumer: "orders", Dedup: config.Dedup{URL: config.Secret(testenv.StartRedis(t).URL())}}
	must(t, Ping(t.Context(), q))
	client, err := Open(q.Dedup.URL)
	must(t, err)
	defer client.Close()
	must(t, client.ConfigSet(t.Context(), "maxmemory", "1").Err())
	if err := Ping(t.Context(), q); !strings.Contains(fmt.Sprint(err), "OOM") {
		t.Errorf("got %v", err)
	}
}

func TestARedisUserNeedsOnlyItsOwnKeysAndFiveCommands(t *testing.T) {
	t.Parallel()
	server := testenv.StartRedis(t)
	admin, err := Open(config.Secret(server.URL()))
	must(t, err)
	defer admin.Close()
	must(t, admin.Do(t.Context(), "ACL", "SETUSER", "app", "on", ">hush", "~kzhost:orders:*", "+eval", "+get", "+set", "+pttl", "+pexpire").Err())

	q := config.Queue{Consumer: "orders", Dedup: config.Dedup{URL: config.Secret("redis://app:hush@" + server.Address()), Retention: time.Hour}}
	must(t, Ping(t.Context(), q))
	client, err := Open(q.Dedup.URL)
	must(t, err)
	defer client.Close()
	store := New(client, q)
	leases := []dedup.Lease{{Key: store.Key("a"), Token: 7}}
	for _, want := range []error{nil, dedup.ErrBusy} {
		if answers, err := store.Claim(t.Context(), leases, time.Minute, false); err != nil || !errors.Is(answers[0], want) {
			t.Fatalf("got %v, %v", answers, err)
		}
	}
	must(t, store.Release(t.Context(), leases))
	_, err = store.Complete(t.Context(), leases)
	must(t, err)
}

func TestMain(m *testing.M) { testenv.Main(m) }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
