package config

import (
	"regexp"
	"strings"
	"testing"
)

const canary = "hunter2"

func TestAllProblemsComeAtOnceInFileOrder(t *testing.T) {
	got := refusal(t, `queues:
  - name: a
    retry:
      max-atempt: 3
    timeout: 30
  - bind: x
broker:
  url: ${AMQP_URL}
`, "KZHOST_LOG_LEVEL=loud")
	equal(t, strings.Split(got, "\n"), []string{
		"kzhost.yaml:4: queues[0].retry.max-atempt: unknown key (did you mean max-attempts?)",
		"kzhost.yaml:5: queues[0].timeout: needs a unit: add ms, s, m, h or d, as in 30s",
		"kzhost.yaml:6: queues[1].name: is required",
		"kzhost.yaml:8: broker.url: the environment variable AMQP_URL is not set (set it, or write ${AMQP_URL:-default})",
		"KZHOST_LOG_LEVEL: log.level: must be debug, info, warn or error",
	})
}

func TestOneMistakeMakesOneLine(t *testing.T) {
	const noDatabase = "broker: {url: 'amqp://mq'}\n"
	queue := func(keys string) string { return base + "queues: [{name: q, " + keys + "}]" }
	table := func(keys string) string { return base + "producer: p\noutbox: {tables: [{name: t, " + keys + "}]}" }
	hook := func(keys string) string { return queue("webhook: {url: 'http://h', " + keys + "}") }
	for _, c := range [][2]string{
		{"", "kzhost.yaml: broker.url: is required"},
		{queue("dead-letter: false, webhook: 'http://h'"), "dead-letter: can be false only for a queue with no handler"},
		{queue("dead-letter: dead"), "must be a mapping"},
		{queue("dead-letter: {queue: q}"), "is the name of the dead-letter queue"},
		{base + "queues: [{name: a}, {name: b, webhook: 'http://h', dead-letter: {queue: a.dlq}}]", "has the same dead-letter queue as queues[0]"},
		{base + "queues: [{name: a, webhook: 'http://h'}, {name: b, dead-letter: {queue: a.dlq}}]", "has the same dead-letter queue as queues[0]"},
		{queue("arguments: {x-max-length: '10'}"), "arguments.x-max-length: must be a whole number"},
		{queue("bind: ['']"), "needs a key, since its exchange is topic"},
		{queue("bind: {key: a, arguments: {b: c}}"), "only a headers exchange matches them"},
		{queue("message-id: routing-key"), "must be property, header:NAME or body:/json/pointer"},
		{queue("order-by: 'body:account'"), "must be routing-key, header:NAME or body:/json/pointer"},
		{queue("expects: schemas"), "needs contracts.dir"},
		{queue("routes: [{match: a}]"), "needs exactly one of webhook and wasm"},
		{queue("wasm: a, routes: [{match: a, wasm: b}]"), "routes or one handler"},
		{queue("routes: [{match: '#', wasm: a}, {match: b, wasm: b}]"), "routes[1]: is never reached"},
		{queue("routes: [{match: b, wasm: a}, {match: b, wasm: b}]"), "routes[1]: is never reached"},
		{queue("routes: [{match: b, wasm: a}, {match: b, version: 2, wasm: b}]"), "routes[1]: is never reached"},
		{queue("routes: [{match: a.*, wasm: a}, {match: a.b, version: 2, wasm: b}]"), "routes[1]: is never reached"},
		{queue("routes: [{match: b, version: 2, wasm: a}, {match: b, version: 2, wasm: b}]"), "routes[1]: is never reached"},
		{queue("routes: [{match: '#', version: 2, wasm: a}, {match: b, wasm: b}, {match: c, version: 2, wasm: b}]"), "routes[2]: is never reached"},
		{queue("routes: [{match: b, wasm: a}, {match: b, version: v2, wasm: b}]"), "routes[1].version: must be"},
		{hook("proxy: 'http://user:12/34@proxy'"), "proxy: has an @ after its host"},
		{hook("proxy: 'proxy:3128'"), "proxy: must begin with http://"},
		{hook("oauth2: {token-url: 'http://t', client-id: a, client-secret: b, params: {scope: c}}"), "params.scope: kzhost sets this parameter itself"},
		{queue("dedup: {store: none}, routes: [{match: b, wasm: {path: a, sql: {s: SELECT 1}}}]"), "needs dedup.store: postgres"},
		{hook("method: GET"), "must be POST, PUT, PATCH or DELETE"},
		{hook("statuses: {4xx: done}"), "each key must be one HTTP status"},
		{hook("statuses: {409: ok}"), "must be done, permanent, failed, unavailable or refused"},
		{hook("token-file: t, headers: {authorization: a}"), "keep one"},
		{hook("oauth2: {token-url: 'http://t', client-id: a}"), "oauth2.client-secret: is required"},
		{base + "exchanges: {others: [{name: krizaka.dlx, type: direct}]}", "duplicate exchange"},
		{base + "admin: {token: a b}", "must be ASCII with no space"},
		{table("columns: {attempts: tries + 1}"), "must be a column's name"},
		{table("columns: {last-error: attempts}"), "each need a column of their own"},
		{table("order-by: account, columns: {sequence: next_attempt_at}"), "cannot be a column that kzhost writes"},
		{table("order-by: attempts"), "cannot be a column that kzhost writes"},
		{table("columns: {status: {pending: 0, published: 0}}"), "must differ from pending"},
		{table("columns: {status: {pending: 0, published: 1, failed: 1}}"), "must differ from published"},
		{table("order-by: account, columns: {sequence: null}"), "cannot be null in a table with order-by"},
		{"broker: {url: []}", ":1: broker.url: is required"},
		{base + "---\nproducer: p", ":3: a second YAML document"},
		{base + "queues:\n  - name: a\n    bind: b\n   wasm: c", ":6: not valid YAML: did not find expected '-' indicator; check the indentation"},
		{base + "producer: 'p\n\n", ":3: not valid YAML"},
		{base + "log:\n\tlevel: info", "indent with spaces, not tabs"},
		{"producer:\u00a0p\n" + base, "a plain space follows the colon"},
		{base + "queues: [${Q}]", "put ${...} in quotes"},
		{queue("bind: [*.paid]"), "begins with * in quotes"},
		{base + "producer: caf\xe9\n", "save the file as UTF-8"},
		{base + "producer: !vault p", "tags are not supported"},
		{base + "producer: a\nproducer: b", ":4: producer: duplicate key (first on line 3)"},
		{base + "log: {<<: 1}", "<< takes a mapping"},
		{base + "[a]: 1", "a key must be plain text"},
		{base + "shutdownTimeout: 1s", "did you mean shutdown-timeout?"},
		{base + "log: {x-colour: red}", "log.x-colour: unknown key (the keys here are level, format)"},
		{base + "log.level: debug", "log.level: unknown key"},
		{base + "log: debug", "log: must be a mapping, with keys among level, format"},
		{base + "producer: [a]", "must be a single value"},
		{base + "producer: ''", "producer: is empty"},
		{base + "queues: {name: q}", "queues: must be a list"},
		{base + "queues: [q]", `queues[0]: must be a mapping, with a line such as "name: ..."`},

		{"broker: {url: 'http://mq'}", "must begin with amqp:// or amqps://"},
		{"broker: {url: ['amqp://a', 'amqp://b:70000']}", "broker.url[1]: has a port above 65535"},
		{"broker: {url: 'amqp://a,amqp://b'}", "must name one host"},
		{"broker: {url: 'amqp://u:12#3@mq'}", "percent-encode"},
		{noDatabase + "database: {url: 'jdbc:postgresql://db/app?user=u'}", "must begin with postgres://"},
		{noDatabase + "database: {url: 'host=db sslmode=sure'}", "is not a valid connection string"},
		{noDatabase + "database: {url: 'host=db sslmode=verify-ca sslrootcert=testdata/absent'}", "file that cannot be read"},
		{noDatabase + "database: {max-connections: 1}", "must be at least 2"},
		{base + "dedup: {url: 'redis://r/x'}", "database number"},
		{base + "dedup: {store: mongo}", "must be postgres, jdbc, redis, memory or none"},
		{base + "dedup: {table: a-b}", "as in SQL"},
		{base + "admin: {listen: 9464}", "must be host:port"},
		{base + "admin: {listen: true}", "must be host:port"},
		{base + "exchanges: {events: amq.topic}", `must not begin with "amq."`},
		{base + "exchanges: {events: krizaka.dlx}", ":3: exchanges.events: events and dead-letter must be two"},
		{base + "retry: {multiplier: NaN}", "must be a number"},
		{base + "retry: {multiplier: 0.5}", "must be at least 1"},
		{base + "retry: {initial: 1m}\nqueues: [{name: a}, {name: b}]", ":3: retry.initial: retry.initial is longer"},
		{queue("retry: {max: 1ms}"), "queues[0].retry.max: retry.initial is longer"},

		{base + "outbox: {tables: [{name: a}]}", "outbox.tables: needs producer"},
		{noDatabase + "producer: p\noutbox: {tables: [{name: a}]}", "outbox.tables: needs database.url"},
		{base + "producer: p\noutbox: {tables: [{name: A}, {name: '\"a\"'}]}", "tables[1].name: duplicate table (first at outbox.tables[0], line 4)"},
		{noDatabase + "queues: [{name: a, wasm: a}, {name: b, wasm: b}]", "dedup.store: the postgres store needs database.url"},
		{queue("wasm: a, dedup: {store: redis}"), "queues[0].dedup.store: the redis store needs dedup.url"},

		{base + "queues: [{name: a}, {name: a}]", "queues[1].name: duplicate queue"},
		{base + "queues: [{name: a.dlq}, {name: a}]", "queues[0].name: is the name of the dead-letter queue or a wait queue of queues[1]"},
		{base + "queues: [{name: a.wait.b}, {name: a.wait.b.wait.1m}]", "queues[1].name: is the name of"},
		{base + "queues: [{name: " + strings.Repeat("é", 123) + "x}]", "at most 246 bytes"},
		{queue("bind: " + strings.Repeat("k", 256)), "at most 255 bytes"},
		{queue(`consumer: "a\nb"`), "no line break"},
		{queue("wasm: a, webhook: 'http://h'"), "a queue has one handler"},
		{queue("prefetch: 31"), "prefetch: is below concurrency"},
		{queue("concurrency: 99999999999999999999, prefetch: 1"), "concurrency: must be at most 65535"},
		{queue("concurrency: 1.5"), "must be a whole number"},
		{queue("pause: maybe"), "must be true or false"},
		{queue("timeout: 0s"), "must be at least 1ms"},
		{queue("wasm: {memory: 1MiB}"), "wasm.path: is required"},
		{queue("wasm: {path: a, memory: 5GiB}"), "must be at most 4GiB"},
		{queue("webhook: 'localhost:80'"), "queues[0].webhook: must begin with http://"},
		{queue("webhook: 'http:///x'"), "has no host"},
		{hook("secret: c2VjcmV0"), "must be whsec_"},
		{hook("secret: [whsec_YQ==, whsec_]"), "secret[1]: must be whsec_"},
		{hook("headers: [a]"), "must be a mapping of names"},
		{hook("headers: {KZ-Attempt: 1}"), "KZ-Attempt: kzhost sets this header"},
		{hook("headers: {content-length: 1}"), "kzhost sets this header"},
		{hook("headers: {a b: 1}"), "a header's name"},
		{hook(`headers: {A: "1\r\nB: 2"}`), "a header's value"},
		{hook("headers: {A: 1, a: 2}"), "duplicate key"},
		{hook("headers: {A: 1,b}"), "a name has no value"},
		{
			base + "queues: [{name: a, wasm: a}, {name: b, wasm: b, consumer: a, dedup: {retention: 1d}}]",
			"queues[1]: shares its consumer name and store with queues[0]",
		},
	} {
		t.Run(c[1], func(t *testing.T) {
			got := refusal(t, c[0])
			contains(t, got, c[1])
			if strings.Contains(got, "\n") {
				t.Errorf("more than one line:\n%s", got)
			}
		})
	}
}

func TestRulesSpareWhatIsSound(t *testing.T) {
	for _, yaml := range []string{
		"broker: {url: 'amqp://mq'}\nqueues: [{name: a}, {name: b, wasm: b, enabled: false}]",
		"broker: {url: 'amqp://mq'}\nqueues: [{name: a, wasm: a, dedup: {store: memory}}]",
		base + "queues: [{name: a.dlq}, {name: b}, {name: b.dlq2}, {name: b.waiting}]",
		base + "queues: [{name: " + strings.Repeat("q", 246) + ", prefetch: 32}]",
		base + "queues: [{name: a, wasm: a}, {name: b, wasm: b, consumer: a, dedup: {retention: 168h}}]",
		base + "queues: [{name: a, wasm: a}, {name: b, wasm: b, consumer: a, dedup: {retention: 1d, table: t}}]",
		base + "dedup: {store: redis}\nqueues: [{name: a, wasm: a, dedup: {url: 'rediss://r'}}]",
		base + "admin: {listen: '[::1]:0'}",
	} {
		mustLoad(t, yaml)
	}
}

func TestNoErrorShowsAValue(t *testing.T) {
	secrets := []string{
		canary, "amqp://u:" + canary + "@h:x", "postgres://u:" + canary + "@h:x", "redis://h/" + canary, "http://h/%" + canary,
		"host=h " + canary + " x=1", "whsec_" + canary, "*" + canary, "!" + canary + " x", "${" + canary, "'" + canary,
		"{" + canary + "}", "{a: 1," + canary + "}", "{'u:" + canary + "@h': 1}", "[" + canary + "]", `"\n` + canary + `"`,
	}
	lines := strings.Split(fullFile(t), "\n")
	value := regexp.MustCompile(`:( .*)?$`)
	refused := 0
	for i, line := range lines {
		for _, secret := range secrets {
			for _, written := range []string{secret, "${SECRET}"} {
				edited := append([]string(nil), lines...)
				edited[i] = value.ReplaceAllLiteralString(line, ": "+written)
				if _, err := load("kzhost.yaml", []byte(strings.Join(edited, "\n")), []string{"SECRET=" + secret}, options{}); err != nil {
					refused++
					if strings.Contains(err.Error(), canary) {
						t.Errorf("%s\nleaks: %v", edited[i], err)
					}
				}
			}
		}
	}
	if refused < len(lines)*len(secrets) {
		t.Errorf("only %d files were refused, so few errors were looked at", refused)
	}
	for name := range variables() {
		if _, err := load("kzhost.yaml", []byte(base), []string{name + "=" + canary}, options{}); err != nil && strings.Contains(err.Error(), canary) {
			t.Errorf("%s leaks: %v", name, err)
		}
	}
}

func TestASecretThatSlipsIntoAKeyIsNotShown(t *testing.T) {
	for _, webhook := range []string{
		"{url: http://h/a," + canary + "}",
		"{url: http://h, headers: {Authorization: a," + canary + "}}",
		"{url: http://h, headers: {Authorization Bearer " + canary + ": x}}",
		"{'http://u:" + canary + "@h': x}",
	} {
		if got := refusal(t, base+"queues: [{name: q, webhook: "+webhook+"}]"); strings.Contains(got, canary) || strings.Contains(got, "YAML") {
			t.Errorf("%s\ngives: %s", webhook, got)
		}
	}
}
