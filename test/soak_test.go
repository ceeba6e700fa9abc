//go:build faults

package test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"hash/crc32"
	"math/rand/v2"
	"net/http"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/kzhost/kzhost/internal/devstack"
	"github.com/kzhost/kzhost/internal/testenv"
	"github.com/kzhost/kzhost/internal/timing"
)

var (
	soakEvents = flag.Int("soak.events", 20_000, "how many events TestSoak writes, at about 500 a second")
	soakSeed   = flag.Uint64("soak.seed", 1, "decides TestSoak's faults and transactions")
)

const (
	soakWriters        = 4
	soakPerTransaction = 20
	soakPause          = 160 * time.Millisecond // of each writer, between transactions
)

// insertCredits takes a routing key, an array of ids, and a JSON array of their bodies.
const insertCredits = `
	INSERT INTO outbox (routing_key, message_id, payload)
	SELECT $1, id, body FROM ROWS FROM (unnest($2::text[]), jsonb_array_elements($3)) AS credit (id, body)`

// soak is three hosts, each on links of its own to private servers. Every event
// goes to the webhook and to the ledger.
type soak struct {
	*world
	broker   *devstack.RabbitMQ
	database *devstack.Postgres
	random   *rand.Rand
	// The first member is never restarted, so that whatever it leaks adds up.
	members [3]*member
}

type member struct {
	*host
	broker, database *link
}

// Not parallel: its faults come at the seeded times only on a quiet machine.
func TestSoak(t *testing.T) {
	t.Logf("-soak.events=%d -soak.seed=%d", *soakEvents, *soakSeed)
	s := newSoak(t)
	survivor := s.members[0]
	warmUp := numbered("warm-up", 3000)
	must(t, s.transact(t.Context(), warmUp, nil, false))
	s.awaitDone(ordersQueue, warmUp...)
	s.awaitDone(ledgerQueue, warmUp...)
	goroutines, memory := survivor.settledGoroutines(), survivor.metric("process_resident_memory_bytes")

	var writers sync.WaitGroup
	t.Cleanup(writers.Wait)
	for writer := range soakWriters {
		writers.Go(func() { s.write(writer, *soakEvents/soakWriters) })
	}
	written := make(chan struct{})
	go func() { writers.Wait(); close(written) }()
	s.strikeUntil(written)

	ids := s.column(`SELECT message_id FROM outbox WHERE routing_key = $1`, orderPlaced) // with those whose commit went unacknowledged
	s.expect(orderPlaced, ids...)
	s.awaitHandled(ids...)
	s.awaitDone(ordersQueue, ids...)
	s.awaitDone(ledgerQueue, ids...)
	eventually(t, "every row and copy is relayed and delivered", func() bool {
		return s.pendingRows()+s.count(`SELECT count(*) FROM copies WHERE published_at IS NULL`)+s.depth(ordersQueue) == 0
	})
	for _, m := range s.members {
		m.awaitReady()
	}

	// The slack is for pooled connections, and for a heap that Go returns slowly.
	var goroutinesNow, memoryNow int
	back := poll(3*time.Minute, func() bool {
		goroutinesNow, memoryNow = survivor.metric("go_goroutines"), survivor.metric("process_resident_memory_bytes")
		return goroutinesNow <= goroutines+10 && memoryNow <= memory+memory/2
	})
	t.Logf("%d events, %d calls; goroutines %d → %d; memory %d → %d MiB",
		len(ids), s.hook.callCount(), goroutines, goroutinesNow, memory>>20, memoryNow>>20)
	if !back {
		t.Error("goroutines or memory did not return to where they began")
	}
	s.wantCreditedOnce(ids...)
}

func newSoak(t *testing.T) *soak {
	s := &soak{
		broker:   privateBroker(t, devstack.RabbitMQOptions{}),
		database: testenv.StartPostgres(t, devstack.PostgresOptions{}),
		random:   rand.New(rand.NewPCG(*soakSeed, soakWriters)),
	}
	s.world = newWorld(t, setup{
		broker: s.broker.URL(), database: s.database.URL(), binary: fastBinary(t),
		config: "outbox: {tables: [{name: outbox}, {name: copies}]}" + fmt.Sprintf(ledgerQueues, orderPlaced, leanPlugin(t, ledgerSource), ""),
	})
	s.exec(createWallets)
	s.hook.answer(func(c call) int {
		luck := crc32.ChecksumIEEE([]byte(c.id))
		c.take(time.Duration(luck%20) * time.Millisecond) // so that every fault finds calls in progress
		if c.nth == 1 && luck%51 == 0 {
			return http.StatusInternalServerError
		}
		return http.StatusOK
	})
	for i := range s.members {
		s.members[i] = &member{broker: newLink(t, s.brokerURL), database: newLink(t, s.databaseURL)}
		s.restart(s.members[i])
	}
	return s
}

func (s *soak) restart(m *member) {
	m.host = s.start("AMQP_URL="+m.broker.url, "DATABASE_URL="+m.database.url)
}

// settledGoroutines returns the fewest goroutines that an idle host has within a second.
func (h *host) settledGoroutines() int {
	least := h.metric("go_goroutines")
	poll(time.Second, func() bool {
		least = min(least, h.metric("go_goroutines"))
		return false
	})
	return least
}

// strikeUntil deals rounds of every fault, each round in a new order, and finishes the last.
func (s *soak) strikeUntil(done <-chan struct{}) {
	t := s.t
	anyone := func() *member { return s.members[s.random.IntN(3)] }
	victim := func() *member { return s.members[1+s.random.IntN(2)] }
	type fault struct {
		name   string
		strike func()
	}
	kill := fault{"kill a host", func() { m := victim(); m.kill(); s.restart(m) }}
	faults := []fault{
		kill, kill,
		{"drain a host", func() { m := victim(); m.stop(); s.restart(m) }},
		{"cut a host from the broker", func() { anyone().broker.cut() }},
		{"cut a host from the database", func() { anyone().database.cut() }},
		{"kill the broker", func() { s.broker.Kill(); must(t, s.broker.Start(t.Context())) }},
		{"kill the database", func() { s.database.Kill(); must(t, s.database.Start(t.Context())); s.db.Reset() }},
	}
	for {
		for _, i := range s.random.Perm(len(faults)) {
			time.Sleep(time.Second + time.Duration(s.random.Int64N(int64(3*time.Second))))
			t.Log(time.Now().Format(time.StampMilli), faults[i].name)
			faults[i].strike()
		}
		select {
		case <-done:
			return
		default:
		}
	}
}

// write offers that many events. A tenth are rolled back, and a twentieth are
// published twice, by way of a second table.
func (s *soak) write(writer, events int) {
	ctx, random := s.t.Context(), rand.New(rand.NewPCG(*soakSeed, uint64(writer)))
	for n := 0; events > 0 && timing.Sleep(ctx, soakPause); n++ {
		ids := numbered(fmt.Sprintf("w%dt%d", writer, n), min(events, soakPerTransaction))
		undo := random.IntN(10) == 0
		twice := slices.DeleteFunc(slices.Clone(ids), func(string) bool { return random.IntN(20) > 0 })
		switch err := s.transact(ctx, ids, twice, undo); {
		case err == nil:
			s.expect(orderPlaced, ids...)
		case errors.Is(err, errUndone):
			s.forbid(ids...)
		default:
			continue // the database is down
		}
		events -= len(ids)
	}
}

var errUndone = errors.New("rolled back on purpose")

func (s *soak) transact(ctx context.Context, ids, twice []string, undo bool) error {
	credits := make([]credit, len(ids))
	for i, id := range ids {
		credits[i] = creditOf(id)
	}
	return pgx.BeginFunc(ctx, s.db, func(tx pgx.Tx) error {
		var batch pgx.Batch
		batch.Queue(insertCredits, orderPlaced, ids, credits)
		batch.Queue(`INSERT INTO copies SELECT * FROM outbox WHERE message_id = ANY($1)`, twice)
		if err := tx.SendBatch(ctx, &batch).Close(); err != nil || !undo {
			return err
		}
		return errUndone
	})
}
