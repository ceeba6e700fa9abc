package config

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/kzhost/kzhost/internal/message"
	"unicode/utf16"
)

// base is the two lines that most tests' files begin with.
const base = "broker: {url: 'amqp://mq'}\ndatabase: {url: 'postgres://db/app'}\n"

func mustLoad(t testing.TB, yaml string, environ ...string) *Config {
	t.Helper()
	c, err := load("kzhost.yaml", []byte(yaml), environ, options{})
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func refusal(t testing.TB, yaml string, environ ...string) string {
	t.Helper()
	_, err := load("kzhost.yaml", []byte(yaml), environ, options{})
	if err == nil {
		t.Fatalf("accepted:\n%.500s", yaml)
	}
	return err.Error()
}

func equal[T any](t testing.TB, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("\n got %+v\nwant %+v", got, want)
	}
}

func contains(t testing.TB, got, want string) {
	t.Helper()
	if !strings.Contains(got, want) {
		t.Errorf("\n got %.500s\nwant %s", got, want)
	}
}

func write(t testing.TB, dir, name, content string) string {
	t.Helper()
	path := filepath.Join(dir, name)
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func fullFile(t testing.TB) string {
	t.Helper()
	data, err := os.ReadFile("testdata/full.yaml")
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func named(column string) Column { return Column{SQL: `"` + column + `"`, Name: column} }

func TestEveryDefaultIsFilledIn(t *testing.T) {
	got := mustLoad(t, base+"producer: p\noutbox: {tables: [{name: outbox}]}\nqueues:\n  - {name: q, wasm: /p.wasm}\n")
	equal(t, got, &Config{
		Path:      "kzhost.yaml",
		Producer:  "p",
		Broker:    Broker{URLs: []Secret{"amqp://mq"}, Declare: true},
		Database:  Database{URL: "postgres://db/app", MaxConnections: 10},
		Exchanges: Exchanges{Events: "krizaka.events", DeadLetter: "krizaka.dlx"},
		Outbox: Outbox{
			Enabled: true, PollInterval: 50 * time.Millisecond, BatchSize: 1000, PurgeInterval: time.Hour,
			Retention: 7 * day, MaxAttempts: 20, Tables: []OutboxTable{{
				Name: TableName{Name: "outbox"}, Origin: "kzhost.yaml:4: outbox.tables[0]", DatabaseURL: "postgres://db/app",
				Columns: Columns{
					ID: named("id"), Exchange: named("exchange"), RoutingKey: named("routing_key"), MessageID: named("message_id"),
					Payload: named("payload"), Headers: named("headers"), CreatedAt: named("created_at"),
					PublishedAt: named("published_at"), Attempts: named("attempts"), NextAttemptAt: named("next_attempt_at"),
				},
			}},
		},
		Queues: []Queue{{
			Name: "q", Origin: "kzhost.yaml:6: queues[0]", Consumer: "q", Concurrency: 32, Prefetch: 32 * prefetchFactor,
			Timeout: 20 * time.Second, Pause: true, Enabled: true, Type: Quorum, Declare: true,
			DeadLetter: &DeadLetter{Queue: "q.dlq", Exchange: "krizaka.dlx", Key: "q.dlq", Type: Quorum, Declare: true},
			Retry:      Retry{MaxAttempts: 5, Initial: 500 * time.Millisecond, Multiplier: 2, Max: 10 * time.Second},
			Dedup:      Dedup{Store: StorePostgres, Table: TableName{Name: "processed_messages"}, Retention: 7 * day},
			Wasm:       &Wasm{Path: "/p.wasm", Config: map[string]Secret{}, Memory: 128 << 20},
		}},
		Admin:           Admin{Listen: "127.0.0.1:9464"},
		Log:             Log{Level: slog.LevelInfo, Format: "auto"},
		ShutdownTimeout: 25 * time.Second,
	})
}

func TestEverySettingReachesTheConfig(t *testing.T) {
	got, err := Load("testdata/full.yaml", nil)
	if err != nil {
		t.Fatal(err)
	}
	equal(t, got.Queues[2].Routes, []Route{{Match: "evt.*", Version: 2, Origin: "testdata/full.yaml:99: queues[2].routes[0]", Webhook: &Webhook{
		URL: "http://hook", Method: "POST", Headers: map[string]Secret{}, TokenFile: "testdata/token",
	}}})
	equal(t, got.Queues[3].DeadLetter, nil)
	got.Queues = got.Queues[:2]
	seen := TableName{Schema: "shop", Name: "seen"}
	equal(t, got, &Config{
		Path:     "testdata/full.yaml",
		Producer: "café",
		Broker:   Broker{URLs: []Secret{"amqp://user:password@one:5672/", "amqp://user:password@two:5672/"}, ManagementURL: "http://user:password@one:15672"},
		Database: Database{URL: "host=db dbname=app", MaxConnections: 4},
		Exchanges: Exchanges{Events: "shop.events", DeadLetter: "shop.dlx", Others: []Exchange{
			{Name: "shop.tagged", Type: "headers", Origin: "testdata/full.yaml:16: exchanges.others[0]"},
		}},
		Outbox: Outbox{
			PollInterval: 10 * time.Millisecond, BatchSize: 2000, PurgeInterval: 5 * time.Minute, MaxAttempts: 3,
			Tables: []OutboxTable{{
				Name: TableName{Schema: "shop", Name: "Outbox"}, Origin: "testdata/full.yaml:35: outbox.tables[0]",
				DropUnroutable: true, DatabaseURL: "postgres://other/app", OrderBy: Column{SQL: "(lower(account))"},
				Columns: Columns{
					ID: named("Key"), RoutingKey: Column{SQL: "('evt.' || type)"}, Payload: named("body"),
					CreatedAt: Column{SQL: "(current_timestamp)"}, Expiration: named("ttl"), Sequence: named("position"),
					ContentType: named("mime"), Priority: named("urgency"), CorrelationID: named("saga"),
					Status:   &Status{Column: named("state"), Pending: "0", Published: "1", Failed: "2"},
					Attempts: named("tries"), NextAttemptAt: named("due"), LastError: named("why"),
				},
			}},
		},
		Queues: []Queue{{
			Name: "mail", Origin: "testdata/full.yaml:58: queues[0]", Bind: []Binding{
				{Exchange: "shop.events", Key: "evt.user.*"}, {Exchange: "shop.events", Key: "evt.#"},
				{Exchange: "shop.tagged", Arguments: Arguments{"x-match": "any", "size": int64(5), "code": "5"}},
			},
			Type: Classic, Arguments: Arguments{"x-max-length": int64(10), "x-dead-letter-exchange": nil, "x-single-active-consumer": true},
			DeadLetter: &DeadLetter{Queue: "mail.dead", Exchange: "mail.dlx", Key: "dead", Type: Quorum},
			MessageID:  message.Field{Source: message.FromHeader, Name: "mail-id"},
			OrderBy:    &message.Field{Source: message.FromBody, Name: "/to/0"}, Expects: "testdata/expected",
			Consumer: "mailer", Concurrency: 4, Prefetch: 5, Rate: 10, Timeout: time.Minute, Enabled: true,
			Retry: Retry{MaxAttempts: 2, Initial: time.Second, Multiplier: 1.5, Max: 90 * time.Minute},
			Dedup: Dedup{Store: StoreRedis, Table: seen, Retention: 2 * day, URL: "redis://cache:6379/1"},
			Webhook: &Webhook{
				URL: "https://mail/events", Secrets: []Secret{"whsec_bmV3", "whsec_b2xk"},
				Headers: map[string]Secret{"X-Api.version": "1.10"}, Method: "PUT", CloudEvents: true,
				Statuses: map[int]message.Kind{409: message.Done, 404: message.Permanent},
				Proxy:    "http://user:hush@proxy:3128",
				OAuth2: &OAuth2{
					TokenURL: "https://login/token", ClientID: "mail", ClientSecret: "hush",
					Scopes: []string{"send"}, Params: map[string]Secret{"audience": "mail"},
				},
			},
		}, {
			Name: "ledger", Origin: "testdata/full.yaml:85: queues[1]", Bind: []Binding{{Exchange: "shop.events", Key: "evt.paid"}},
			Type: Quorum, Declare: true, DeadLetter: &DeadLetter{Queue: "ledger.dlq", Exchange: "shop.dlx", Key: "ledger.dlq", Type: Quorum, Declare: true},
			Consumer: "ledger", Concurrency: 32, Prefetch: 32 * prefetchFactor, Timeout: 20 * time.Second, Pause: true,
			Retry: Retry{MaxAttempts: 7, Initial: time.Second, Multiplier: 1.5, Max: 90 * time.Minute},
			Dedup: Dedup{Store: StorePostgres, Table: seen, Retention: 2 * day, URL: "redis://cache:6379/1"},
			Wasm: &Wasm{
				Path: "testdata/plugins/ledger.wasm", Memory: 1 << 30,
				Config: map[string]Secret{"bank.code": "007", "note": ""},
			},
		}},
		Contracts:       Contracts{Dir: "testdata/schemas", IgnoreFormats: true},
		Admin:           Admin{Token: "hush"},
		Log:             Log{Level: slog.LevelDebug, Format: "json"},
		ShutdownTimeout: 2 * time.Minute,
	})
}

func TestDerivedDefaultsFollowTheirSettings(t *testing.T) {
	c := mustLoad(t, base+`queues:
  - {name: a, wasm: a, timeout: 1m, concurrency: 60000}
  - {name: b, wasm: b, timeout: 1s}
  - {name: idle, wasm: c, timeout: 1h, enabled: false}`)
	equal(t, c.ShutdownTimeout, 65*time.Second)
	equal(t, c.Queues[0].Prefetch, 65535)
	equal(t, mustLoad(t, base).ShutdownTimeout, 25*time.Second)
}

func TestAFileLoadsHoweverItWasSaved(t *testing.T) {
	clean := fullFile(t)
	wide := func(order binary.AppendByteOrder) string {
		var data []byte
		for _, unit := range utf16.Encode([]rune("\ufeff" + clean)) {
			data = order.AppendUint16(data, unit)
		}
		return string(data)
	}
	_, uncommented, _ := strings.Cut(clean, "\n")
	for name, saved := range map[string]string{
		"BOM":           "\ufeff" + clean,
		"UTF-16LE":      wide(binary.LittleEndian),
		"UTF-16BE":      wide(binary.BigEndian),
		"CRLF":          strings.ReplaceAll(clean, "\n", "\r\n"),
		"leading ---":   "---\n" + uncommented,
		"trailing ---":  clean + "\n\n---\n# nothing\n",
		"no final line": strings.TrimSpace(clean),
	} {
		t.Run(name, func(t *testing.T) { equal(t, mustLoad(t, saved), mustLoad(t, clean)) })
	}
}

func TestAFileMayDeclareYAML12(t *testing.T) {
	equal(t, mustLoad(t, "%YAML 1.2\n---\n"+base), mustLoad(t, base))
}

func TestAnEmptyValueIsLeftOut(t *testing.T) {
	const queue = "queues:\n  - name: q\n"
	equal(t,
		mustLoad(t, base+queue+"    bind:\n    rate:\n    retry: {}\n    dedup:\n    webhook:\n    wasm: ~\n  -\nlog:\noutbox:\n  tables: []\n  batch-size:\n"),
		mustLoad(t, base+queue))
}

func TestOwnKeysWinOverMergedOnesAndEarlierOverLater(t *testing.T) {
	q := mustLoad(t, base+`
x-slow: &slow {concurrency: 1, timeout: 1m}
x-hook: &hook {<<: *slow, concurrency: 2, webhook: &url "http://a"}
x-other: &other {concurrency: 3, timeout: 2m, rate: 1/s}
queues:
  - {name: a, <<: [*hook, *other]}
  - {concurrency: 9, <<: *slow, name: b, webhook: *url}`).Queues
	equal(t, []int{q[0].Concurrency, q[1].Concurrency}, []int{2, 9})
	equal(t, q[0].Timeout, time.Minute)
	equal(t, q[0].Rate, 1)
	equal(t, q[1].Webhook.URL, "http://a")
}

func TestMissingFileSuggestsInit(t *testing.T) {
	_, err := Load(filepath.Join(t.TempDir(), "kzhost.yaml"), nil)
	if !errors.Is(err, fs.ErrNotExist) {
		t.Fatalf("got %v", err)
	}
	contains(t, err.Error(), "`kzhost init`")
}

func TestInputPastALimitIsRefused(t *testing.T) {
	dir := t.TempDir()
	padded := func(size int) string { return base + "#" + strings.Repeat("x", size-len(base)-1) }
	largest := write(t, dir, "largest.yaml", padded(maxFileSize))
	if _, err := Load(largest, nil); err != nil {
		t.Error(err)
	}
	_, err := Load(write(t, dir, "large.yaml", padded(maxFileSize+1)), nil)
	contains(t, fmt.Sprint(err), "over the limit of 4 MiB")

	bomb := "x-0: &a0 {k: v}\n"
	for i := range 100 {
		bomb += fmt.Sprintf("x-%d: &a%[1]d {<<: [*a%d, *a%[2]d]}\n", i+1, i)
	}
	contains(t, refusal(t, bomb), "with its aliases written out")
	contains(t, refusal(t, "log: &a {<<: *a}"), "an alias inside its own anchor")
	contains(t, refusal(t, "producer: "+strings.Repeat("${file:"+largest+"}", 1000)), "more than 32 MiB in all")
	contains(t, refusal(t, "queues: ["+strings.Repeat("a,", maxItems+1)+"]"), "more than 50000 items")
}

func manyQueues(n int) string {
	var yaml strings.Builder
	yaml.WriteString(base + "x-q: &q {concurrency: 4, retry: {max: 1m}}\nqueues:\n")
	for i := range n {
		fmt.Fprintf(&yaml, "  - <<: *q\n    name: queue.%d\n    bind: [evt.%[1]d.a, evt.%[1]d.b]\n    webhook: http://localhost/%[1]d\n", i)
	}
	return yaml.String()
}

func TestThousandsOfQueuesLoad(t *testing.T) {
	queues := mustLoad(t, manyQueues(2000)).Queues
	equal(t, len(queues), 2000)
	equal(t, queues[1999].Webhook.URL, "http://localhost/1999")
}

func BenchmarkLoad(b *testing.B) {
	for _, n := range []int{1, 1000, 10_000} {
		b.Run(fmt.Sprint(n, "-queues"), func(b *testing.B) {
			yaml := manyQueues(n)
			for b.Loop() {
				mustLoad(b, yaml)
			}
		})
	}
}

func FuzzLoad(f *testing.F) {
	f.Add(fullFile(f))
	f.Add(manyQueues(2))
	f.Add(base + "producer: ${SECRET}\nretry: {max: '${NONE:-1m}'}\n---\n")
	f.Fuzz(func(t *testing.T, yaml string) {
		for _, opensFiles := range []string{"file", "tls", "ssl", "service", "\\", "%", "\x00"} {
			if strings.Contains(yaml, opensFiles) {
				return
			}
		}
		c, err := load("kzhost.yaml", []byte(yaml), []string{"SECRET=" + canary}, options{})
		if err == nil {
			for _, q := range c.Queues {
				if q.Name == "" || q.Concurrency < 1 || q.Prefetch < q.Concurrency || q.Retry.Initial > q.Retry.Max {
					t.Errorf("inconsistent: %+v", q)
				}
			}
			equal(t, len(c.Broker.URLs) > 0, true)
			return
		}
		for line := range strings.Lines(err.Error()) {
			if !strings.HasPrefix(line, "kzhost.yaml:") || strings.Contains(line, canary) && !strings.Contains(yaml, canary) {
				t.Errorf("bad line in the error: %q", line)
			}
		}
	})
}
