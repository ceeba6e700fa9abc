package dedup

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/kzhost/kzhost/internal/config"
	"github.com/kzhost/kzhost/internal/testenv"
)

func TestARedisThatIsFullIsNotHealthy(t *testing.T) {
	t.Parallel()
	q := config.Queue{Consumer: "orders", Dedup: config.Dedup{URL: config.Secret(testenv.StartRedis(t).URL())}}
	must(t, PingRedis(t.Context(), q))
	client, err := OpenRedis(q.Dedup.URL)
	must(t, err)
	defer client.Close()
	must(t, client.ConfigSet(t.Context(), "maxmemory", "1").Err())
	if err := PingRedis(t.Context(), q); !strings.Contains(fmt.Sprint(err), "OOM") {
		t.Errorf("got %v", err)
	}
}

func TestARedisUserNeedsOnlyItsOwnKeysAndFiveCommands(t *testing.T) {
	t.Parallel()
	server := testenv.StartRedis(t)
	admin, err := OpenRedis(config.Secret(server.URL()))
	must(t, err)
	defer admin.Close()
	must(t, admin.Do(t.Context(), "ACL", "SETUSER", "app", "on", ">hush", "~kzhost:orders:*", "+eval", "+get", "+set", "+pttl", "+pexpire").Err())

	q := config.Queue{Consumer: "orders", Dedup: config.Dedup{URL: config.Secret("redis://app:hush@" + server.Address()), Retention: time.Hour}}
	must(t, PingRedis(t.Context(), q))
	client, err := OpenRedis(q.Dedup.URL)
	must(t, err)
	defer client.Close()
	backend := Redis(client, q)
	leases := []lease{{key: backend.key("a"), token: 7}}
	for _, want := range []error{nil, ErrBusy} {
		if answers, err := backend.claim(t.Context(), leases, time.Minute, false); err != nil || !errors.Is(answers[0], want) {
			t.Fatalf("got %v, %v", answers, err)
		}
	}
	must(t, backend.release(t.Context(), leases))
	_, err = backend.complete(t.Context(), leases)
	must(t, err)
}
