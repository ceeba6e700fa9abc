package topology

import (
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/kzhost/kzhost/internal/broker"
	"github.com/kzhost/kzhost/internal/config"
	"github.com/kzhost/kzhost/internal/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func load(t *testing.T, brokerURL, file string, env ...string) *config.Config {
	t.Helper()
	path := filepath.Join(t.TempDir(), "kzhost.yaml")
	must(t, os.WriteFile(path, []byte("dedup: {store: memory}\n"+file), 0o600))
	cfg, err := config.Load(path, append(env, "KZHOST_BROKER_URL="+brokerURL))
	must(t, err)
	return cfg
}

// connect loads a file for a fresh vhost.
func connect(t *testing.T, file string, env ...string) (*config.Config, *broker.Conn) {
	t.Helper()
	t.Parallel()
	cfg := load(t, testenv.Broker(t), file, env...)
	conn, err := broker.NewDialer(cfg.Broker).Dial(t.Context(), "test")
	must(t, err)
	t.Cleanup(conn.Close)
	return cfg, conn
}

func urlOf(cfg *config.Config) string { return cfg.Broker.URLs[0].Reveal() }

func wantError(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Fatalf("got %v, want an error with %q", err, part)
		}
	}
}

func TestArgumentsAreTheKitsUnlessTheFileChangesThem(t *testing.T) {
	kit := broker.Table{"x-queue-type": "quorum", "x-dead-letter-exchange": "krizaka.dlx", "x-dead-letter-routing-key": "q.dlq"}
	for settings, changes := range map[string]config.Arguments{
		"":                                     nil,
		"order-by: routing-key":                {"x-delivery-limit": int64(2147483647)},
		"order-by: routing-key, type: classic": {"x-queue-type": "classic"},
		"dead-letter: false":                   {"x-dead-letter-exchange": nil, "x-dead-letter-routing-key": nil},
		"dead-letter: {exchange: e, key: k}":   {"x-dead-letter-exchange": "e", "x-dead-letter-routing-key": "k"},
		"arguments: {x-max-length: 5, x-queue-type: null}": {"x-max-length": int64(5), "x-queue-type": nil},
	} {
		if strings.HasPrefix(settings, "order-by") {
			settings += ", webhook: 'http://127.0.0.1:1'"
		}
		queues := Of(load(t, "amqp://127.0.0.1", "queues: [{name: q, "+settings+"}]")).Queues
		if got, want := queues[len(queues)-1].Arguments, overlay(maps.Clone(kit), changes); !maps.Equal(got, want) {
			t.Errorf("%s: got %v, want %v", settings, got, want)
		}
	}
}

func TestClassicQueueIsEquivalentToOneWithNoArguments(t *testing.T) {
	cfg, conn := connect(t, "queues: [{name: theirs, type: classic, dead-letter: false}, {name: ours, type: classic, dead-letter: false}]")
	must(t, conn.DeclareQueue("theirs", nil))
	must(t, Of(cfg).Declare(conn))
	must(t, conn.DeclareQueue("ours", nil))
}

func TestEveryTypeOfExchangeRoutesAsBound(t *testing.T) {
	cfg, conn := connect(t, `
exchanges: {others: [{name: d, type: direct}, {name: f, type: fanout}, {name: t, type: topic}, {name: h, type: headers}]}
queues:
  - name: q
    bind: [{exchange: d, key: a}, {exchange: f}, {exchange: t, key: a.*}, {exchange: h, arguments: {size: 5}}, {exchange: amq.direct, key: a}]
    dead-letter: {queue: failed, exchange: amq.topic, key: a}`)
	must(t, Of(cfg).Declare(conn))
	for _, c := range []struct {
		exchange, key string
		size          int64
		routed        bool
	}{
		{"d", "a", 0, true}, {"d", "b", 0, false}, {"f", "b", 0, true}, {"t", "a.b", 0, true}, {"t", "b.a", 0, false},
		{"h", "", 5, true}, {"h", "", 6, false}, {"amq.direct", "a", 0, true}, {"amq.topic", "a", 0, true},
	} {
		m := &broker.Publishing{Exchange: c.exchange, Key: c.key, Properties: broker.Properties{Headers: broker.Table{"size": c.size}}}
		if err := conn.Publish(t.Context(), []*broker.Publishing{m})[0]; (err == nil) != c.routed {
			t.Errorf("%+v: %v", c, err)
		}
	}
}

func TestWhatOthersDeclareIsNamedAndNotCreated(t *testing.T) {
	cfg, conn := connect(t, "queues: [{name: theirs, declare: false}, {name: ours, bind: [{exchange: nowhere, key: a}]}]")
	wantError(t, Of(cfg).Declare(conn), `queue "theirs" does not exist`, `exchange "nowhere" does not exist`)
	must(t, conn.DeclareQueue("theirs", broker.Table{"x-max-length": int64(1)}))
	must(t, conn.DeclareExchange("nowhere", "fanout"))
	must(t, Of(cfg).Declare(conn))
}

func TestKeeperDeclaresNothingWhereItMayNot(t *testing.T) {
	cfg, conn := connect(t, "queues: [{name: q}]", "KZHOST_BROKER_DECLARE=false")
	keeper := NewKeeper(t.Context(), Of(cfg), broker.NewDialer(cfg.Broker), slog.New(slog.DiscardHandler))
	wantError(t, keeper.Declare(t.Context()), `queue "q" does not exist`, `exchange "krizaka.dlx"`, "topology export")
	wantError(t, keeper.DeclareQueue(WaitQueue(cfg.Queues[0], 0)), `queue "q.wait.1s" does not exist`)
	for _, name := range []string{"q", "q.wait.1s"} {
		if _, err := conn.QueueState(name); !broker.IsNotFound(err) {
			t.Errorf("%s: %v", name, err)
		}
	}

	cfg.Broker.Declare = true
	keeper.Replace(Of(cfg))
	must(t, keeper.Declare(t.Context()))
	_, err := conn.QueueState("q")
	must(t, err)
}

func TestCheckNamesAMismatchAndDeclaresNothing(t *testing.T) {
	cfg, conn := connect(t, "queues: [{name: new}, {name: old}]")
	keeper := NewKeeper(t.Context(), Topology{}, broker.NewDialer(cfg.Broker), slog.New(slog.DiscardHandler))
	must(t, keeper.Check(Of(cfg)))
	must(t, conn.DeclareQueue("old", nil))
	wantError(t, keeper.Check(Of(cfg)), `queue "old" exists with`, "kzhost topology migrate old")
	if _, err := conn.QueueState("new"); !broker.IsNotFound(err) || !broker.IsNotFound(conn.FindExchange("krizaka.dlx")) {
		t.Errorf("something was declared: %v", err)
	}
}

func TestEveryMismatchIsFoundOverAMQP(t *testing.T) {
	cfg, conn := connect(t, "queues: [{name: q, arguments: {x-max-length: 6}}]")
	must(t, conn.DeclareQueue("q", broker.Table{
		"x-queue-type": "classic", "x-max-length": int32(5), "x-message-ttl": int32(9000), "x-single-active-consumer": true,
		"x-dead-letter-exchange": "", "x-dead-letter-routing-key": "7",
	}))
	mismatches, _, err := CompareQueue(conn, Of(cfg).Queues[1])
	must(t, err)
	var got []string
	for _, m := range mismatches {
		got = append(got, m.Name+" "+m.Broker+" "+m.File)
	}
	slices.Sort(got)
	if want := []string{
		"x-dead-letter-exchange '' 'krizaka.dlx'", "x-dead-letter-routing-key '7' 'q.dlq'", "x-max-length '5' '6'",
		"x-message-ttl '9000' none", "x-queue-type 'classic' 'quorum'", "x-single-active-consumer 'true' none",
	}; !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}

func TestQueuesThatShareDeadLetterArgumentsKeepThemAndGetTheirOwnLetters(t *testing.T) {
	const kept = "webhook: 'http://127.0.0.1:1', arguments: {x-dead-letter-exchange: amq.fanout, x-dead-letter-routing-key: dead}"
	cfg, conn := connect(t, "queues: [{name: a, "+kept+"}, {name: b, "+kept+"}]")
	for _, name := range []string{"a", "b"} {
		must(t, conn.DeclareQueue(name, broker.Table{ArgType: "quorum", ArgDeadLetterExchange: "amq.fanout", ArgDeadLetterKey: "dead"}))
	}
	must(t, Of(cfg).Declare(conn))
	route := cfg.Queues[0].DeadLetter
	must(t, conn.Publish(t.Context(), []*broker.Publishing{{Exchange: route.Exchange, Key: route.Key}})[0])
	for name, want := range map[string]bool{"a.dlq": false, "b.dlq": true} {
		if empty, err := conn.Empty(name); empty != want || err != nil {
			t.Errorf("%s is empty: %v, %v", name, empty, err)
		}
	}
}
