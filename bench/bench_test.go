package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/kzhost/kzhost/bench/peer"
	"github.com/kzhost/kzhost/internal/testenv"
)

func TestMain(m *testing.M) {
	if os.Getenv(peerVariable) != "" {
		main()
		return
	}
	testenv.Main(m)
}

func TestEveryEntryPassesItsAudit(t *testing.T) {
	dir := t.TempDir()
	o := options{
		runs: 1, count: 700, kitWorkers: 4, nativeWorkers: 4, hotWorkers: 2,
		kzhost: filepath.Join(dir, "kzhost"), plugin: filepath.Join(dir, "decode.wasm"), ledger: filepath.Join(dir, "ledger.wasm"),
	}
	run(t, "go", "build", "-C", "..", "-o", o.kzhost, "./cmd/kzhost")
	run(t, o.kzhost, "plugin", "build", "decode", "-o", o.plugin)
	run(t, o.kzhost, "plugin", "build", "../plugins/ledger", "-o", o.ledger)

	var report strings.Builder
	must(t, measure(t.Context(), testServers(t), allEntries(), o, &report))
	if got := strings.Count(report.String(), "the target of"); got != len(allTargets()) {
		t.Errorf("%d ratios in:\n%s", got, &report)
	}
}

func TestAuditRejectsWorkThatIsUndoneOrDoubled(t *testing.T) {
	s := testServers(t)
	must(t, s.reset(t.Context()))
	must(t, s.fillOutbox(t.Context(), 2))
	rejects := func(p path, calls []string, complaints ...string) {
		t.Helper()
		tr := &trial{entry: entry{path: p, contender: kit}, options: options{count: 2}, servers: s, receiver: &receiver{ids: calls}}
		err := tr.audit(t.Context())
		for _, complaint := range complaints {
			if err == nil || !strings.Contains(err.Error(), complaint) {
				t.Errorf("%s: got %v, want %q", p, err, complaint)
			}
		}
	}

	rejects(webhook, []string{"a", "a"}, "0 done rows", "1 distinct ids")
	must(t, s.fillQueue(t.Context(), 3, peer.Body))
	rejects(plugin, nil, "3 messages left")
	rejects(relay, nil, "2 pending rows", "3 messages, want 2")

	// The first of two credits is applied twice, and the second never.
	must(t, s.reset(t.Context()))
	must(t, s.fillWallets(t.Context()))
	_, err := s.database.Exec(t.Context(), `
		INSERT INTO processed_messages VALUES ('ledger', 'a'), ('ledger', 'b');
		UPDATE wallets SET balance = 2 WHERE id = 'wallet-0';
		INSERT INTO outbox (id, exchange, routing_key, message_id, payload, headers)
		SELECT gen_random_uuid(), '', 'evt.wallet.credited', n, '{"credit": "a", "wallet": "wallet-0", "amount": 1}',
			'{"kz-type": "evt.wallet.credited", "kz-version": "1", "kz-producer": "bench", "kz-correlation-id": "a", "kz-occurred-at": ""}'
		FROM generate_series(1, 2) AS n`)
	must(t, err)
	rejects(ledger, nil, "1 credits with an event", "2 wrong balances", "2 wallets with wrong events")
	rejects(ledgerHot, nil, "1 wrong balances")
}

func TestReportGivesMediansAndNamesAMissedTarget(t *testing.T) {
	entries := []entry{{relay, kzhost, ""}, {relay, kit, peer.KitRelay}, {webhook, kzhost, ""}, {webhook, kit, peer.KitConsumer}}
	var report strings.Builder
	must(t, printReport(&report, entries, map[entry][]result{
		entries[0]: {{rate: 9000}, {rate: 100}, {rate: 2999}},
		entries[1]: {{rate: 1000}},
		entries[2]: {{rate: 200}, {rate: 300}},
		entries[3]: {{rate: 100}},
	}))
	for _, want := range []string{`kzhost +2999 +100-9000`, `relay: .* 2\.99x .* 3x is MISSED`, `webhook: .* 2\.50x .* 2\.5x is met`} {
		if !regexp.MustCompile(want).MatchString(report.String()) {
			t.Errorf("no match for %s in:\n%s", want, &report)
		}
	}
}

func testServers(t *testing.T) *servers {
	t.Helper()
	s, err := connect(t.Context(), testenv.Broker(t), testenv.Database(t))
	must(t, err)
	t.Cleanup(func() { s.close(t.Context()) })
	return s
}

func run(t *testing.T, program string, args ...string) {
	t.Helper()
	cmd := exec.Command(program, args...)
	if output, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%s: %v\n%s", cmd, err, output)
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
