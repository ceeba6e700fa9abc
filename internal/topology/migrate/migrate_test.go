package migrate

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/kzhost/kzhost/internal/broker"
	"github.com/kzhost/kzhost/internal/config"
	"github.com/kzhost/kzhost/internal/testenv"
	"github.com/kzhost/kzhost/internal/topology"
)

const (
	asClassic = "queues: [{name: q, type: classic, dead-letter: false, bind: [a]}]"
	asQuorum  = "queues: [{name: q, dead-letter: false, bind: [a]}]"
)

// migratable declares q as classic with two messages, and returns a file that has it as quorum.
func migratable(t *testing.T) (*config.Config, *broker.Conn) {
	t.Helper()
	old, conn := connect(t, asClassic)
	must(t, topology.Of(old).Declare(conn))
	publish(t, conn, nil)
	publish(t, conn, nil)
	return load(t, urlOf(old), asQuorum, "KZHOST_BROKER_MANAGEMENT_URL="+testenv.ManagementURL(t)), conn
}

func urlOf(cfg *config.Config) string { return cfg.Broker.URLs[0].Reveal() }

func eventWith(headers broker.Table) *broker.Publishing {
	return &broker.Publishing{Exchange: "krizaka.events", Key: "a", Properties: broker.Properties{Headers: headers}}
}

func publish(t *testing.T, conn *broker.Conn, headers broker.Table) {
	t.Helper()
	must(t, conn.Publish(t.Context(), []*broker.Publishing{eventWith(headers)})[0])
}

// fullHeaders can be published, but leave no room for another.
func fullHeaders() broker.Table {
	return broker.Table{"big": strings.Repeat("x", eventWith(broker.Table{"big": ""}).HeaderRoom())}
}

func migrate(ctx context.Context, cfg *config.Config, at func(step string)) error {
	_, err := Run(ctx, cfg, broker.NewDialer(cfg.Broker), cfg.Queues[0], Options{Progress: func(p Progress) {
		if p.Total == 0 {
			at(p.Step)
		}
	}})
	return err
}

// wantSettled checks that no migration is left, and that q holds n messages.
func wantSettled(t *testing.T, conn *broker.Conn, n int) {
	t.Helper()
	state, err := conn.QueueState("q")
	must(t, err)
	migrating, err := topology.FindMigration(conn, "q")
	must(t, err)
	if migrating || state.Messages != n {
		t.Errorf("%d messages, want %d; migrating: %v", state.Messages, n, migrating)
	}
}

func TestMigrationRefusesAPolicyThatDropsMessages(t *testing.T) {
	t.Run("of the queue", func(t *testing.T) {
		cfg, conn := migratable(t)
		testenv.SetPolicy(t, urlOf(cfg), "p", "^q$", map[string]any{"max-length": 5})
		for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(100 * time.Millisecond) {
			if policy, _ := topology.NewManagement(cfg.Broker).PolicyOf(t.Context(), "q"); len(policy) > 0 {
				break
			}
		}
		wantError(t, migrate(t.Context(), cfg, func(step string) { t.Errorf("it began %s", step) }), "drops messages when it is full")
		wantSettled(t, conn, 2)
	})
	t.Run("of the backlog", func(t *testing.T) {
		cfg, conn := migratable(t)
		testenv.SetPolicy(t, urlOf(cfg), "p", "^kzhost", map[string]any{"message-ttl": 1})
		wantError(t, migrate(t.Context(), cfg, func(string) {}), "is as it was", "message-ttl")
		wantSettled(t, conn, 2)
	})
}

func TestMigrationRefusesAMessageThatItCannotCopyWhole(t *testing.T) {
	cfg, conn := migratable(t)
	publish(t, conn, fullHeaders())
	wantError(t, migrate(t.Context(), cfg, func(string) {}), "is as it was", "cannot be copied whole")
	wantSettled(t, conn, 3)
}

func TestMigrationIsAbortedByTheOldFileEvenPastAnOversizedArrival(t *testing.T) {
	cfg, conn := migratable(t)
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	wantError(t, migrate(ctx, cfg, func(step string) {
		if step == "replacing the queue" {
			stop()
		}
	}), "again to finish")
	publish(t, conn, fullHeaders())
	old := load(t, urlOf(cfg), asClassic)
	old.Broker = cfg.Broker
	must(t, migrate(t.Context(), old, func(string) {}))
	wantSettled(t, conn, 3)
	must(t, topology.Of(old).Declare(conn))
}

func TestMoveGoesOnWhenDeliveriesPause(t *testing.T) {
	cfg, conn := migratable(t)
	must(t, conn.DeclareQueue("silent", nil))
	must(t, conn.DeclareQueue(detourOf("q").backlog, nil))
	paused := false
	m := &migration{conn: conn, detour: detourOf("q"), Options: Options{Progress: func(Progress) {}}}
	m.subscribe = func(queue string) (*broker.Subscription, error) {
		if !paused {
			queue, paused = "silent", true
		}
		return broker.NewDialer(cfg.Broker).SubscribeToMove(t.Context(), queue)
	}
	must(t, m.move(t.Context(), "q", m.aside))
	if state, err := conn.QueueState(m.detour.backlog); state.Messages != 2 {
		t.Errorf("moved %d of 2: %v", state.Messages, err)
	}
}

// A delay queue with no dead-letter key sends each message on by the key that it came with.
func TestMovedMessageIsDeadLetteredByItsOwnKey(t *testing.T) {
	const (
		unkeyed = "arguments: {x-dead-letter-exchange: amq.direct}"
		keyed   = "arguments: {x-dead-letter-exchange: amq.direct, x-dead-letter-routing-key: other}"
	)
	file := func(settings string) string {
		return "queues: [{name: out, dead-letter: false, bind: [{exchange: amq.direct, key: a}]}, " +
			"{name: q, dead-letter: false, bind: [a], " + settings + "}]"
	}
	// begin leaves two messages in q, which expire soon after a migration.
	begin := func(t *testing.T, settings string) (*config.Config, *broker.Conn) {
		t.Helper()
		cfg, conn := connect(t, file(settings))
		must(t, topology.Of(cfg).Declare(conn))
		for range 2 {
			m := eventWith(nil)
			m.Expiration = "12000"
			must(t, conn.Publish(t.Context(), []*broker.Publishing{m})[0])
		}
		return cfg, conn
	}
	migrateTo := func(ctx context.Context, t *testing.T, old *config.Config, settings string, at func(string)) error {
		t.Helper()
		cfg := load(t, urlOf(old), file(settings), "KZHOST_BROKER_MANAGEMENT_URL="+testenv.ManagementURL(t))
		cfg.Queues = cfg.Queues[1:]
		return migrate(ctx, cfg, at)
	}
	wantOut := func(t *testing.T, conn *broker.Conn, n int) {
		t.Helper()
		var state broker.QueueState
		for deadline := time.Now().Add(25 * time.Second); state.Messages < n; time.Sleep(100 * time.Millisecond) {
			if state, _ = conn.QueueState("out"); time.Now().After(deadline) {
				t.Fatalf("%d of %d messages came out", state.Messages, n)
			}
		}
	}

	t.Run("after a refusal", func(t *testing.T) {
		cfg, conn := begin(t, unkeyed)
		must(t, conn.Publish(t.Context(), []*broker.Publishing{{Key: "q"}})[0])
		wantError(t, migrateTo(t.Context(), t, cfg, keyed, func(string) {}), "is as it was", "default exchange")
		wantOut(t, conn, 2)
	})
	t.Run("after an abort", func(t *testing.T) {
		cfg, conn := begin(t, unkeyed)
		ctx, stop := context.WithCancel(t.Context())
		defer stop()
		wantError(t, migrateTo(ctx, t, cfg, keyed, func(step string) {
			if step == "binding the queue" { // the new one, which has the messages by now
				stop()
			}
		}), "again to finish")
		must(t, migrateTo(t.Context(), t, cfg, unkeyed, func(string) {}))
		wantOut(t, conn, 2)
	})
	t.Run("under a policy", func(t *testing.T) {
		cfg, conn := begin(t, "type: classic")
		testenv.SetPolicy(t, urlOf(cfg), "p", "^q$", map[string]any{"dead-letter-exchange": "amq.direct"})
		must(t, migrateTo(t.Context(), t, cfg, "type: quorum", func(step string) {
			if step == "replacing the queue" { // this one expires among the arrivals
				m := eventWith(nil)
				m.Expiration = "100"
				must(t, conn.Publish(t.Context(), []*broker.Publishing{m})[0])
			}
		}))
		wantOut(t, conn, 3)
	})
}

func TestMigrationThatCouldLoseMessagesIsRefusedBeforeItBegins(t *testing.T) {
	for arguments, want := range map[string]string{
		"x-max-length: 1":          "it holds 2 messages",
		"x-max-length-bytes: 1000": "reject-publish",
		"x-queue-type: stream":     "a stream",
		"x-queue-mode: lazy":       "invalid arg",
	} {
		t.Run(arguments, func(t *testing.T) {
			cfg, conn := connect(t, "queues: [{name: q, arguments: {"+arguments+"}}]")
			must(t, conn.DeclareQueue("q", nil))
			for _, err := range conn.Publish(t.Context(), []*broker.Publishing{{Key: "q"}, {Key: "q"}}) {
				must(t, err)
			}
			_, err := Run(t.Context(), cfg, broker.NewDialer(cfg.Broker), cfg.Queues[0], Options{
				TrustFile: true, Progress: func(p Progress) { t.Errorf("it began: %+v", p) },
			})
			wantError(t, err, want)
		})
	}
}
