package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/kzhost/kzhost/bench/peer"
)

const wallets = 10_000

const createWallets = `
	CREATE TABLE wallets (id text PRIMARY KEY, balance bigint NOT NULL);
	INSERT INTO wallets SELECT 'wallet-' || n, 0 FROM generate_series(0, %d - 1) AS n`

// An event counts for a credit only if it has the right envelope and names a message that is done.
const countEmitted = `
	SELECT count(*), count(DISTINCT done.message_id) FROM outbox
	LEFT JOIN processed_messages AS done ON done.message_id = payload->>'credit'
		AND routing_key = $1
		AND headers ? 'kz-occurred-at'
		AND headers - 'kz-occurred-at' = jsonb_build_object(
			'kz-type', $1::text, 'kz-version', '1', 'kz-producer', $2::text, 'kz-correlation-id', payload->>'credit')`

// credit returns the n-th credit of a ledger path.
func (p path) credit(n int) peer.Credit {
	const stride = 7919 // a prime, so that credits visit every wallet, out of order
	wallet := n * stride % wallets
	if p == ledgerHot {
		wallet = 0
	}
	return peer.Credit{Wallet: fmt.Sprint("wallet-", wallet), Amount: int64(1 + n)}
}

func (p path) creditBody(_ string, n int) []byte {
	body, _ := json.Marshal(p.credit(n)) // a string and a number always marshal
	return body
}

func (s *servers) fillWallets(ctx context.Context) error {
	if _, err := s.database.Exec(ctx, fmt.Sprintf(createWallets, wallets)); err != nil {
		return err
	}
	_, err := s.database.Exec(ctx, "VACUUM ANALYZE wallets")
	return err
}

func (t *trial) auditLedger(ctx context.Context) error {
	var emitted, credits int
	err := t.servers.database.QueryRow(ctx, countEmitted, peer.Credited, peer.Producer).Scan(&emitted, &credits)
	return errors.Join(err,
		expect("emitted rows", emitted, t.options.count),
		expect("credits with an event", credits, t.options.count),
		t.expectTotals(ctx, "wrong balances", `SELECT id, balance FROM wallets`),
		t.expectTotals(ctx, "wallets with wrong events", `SELECT payload->>'wallet', (payload->'amount')::bigint FROM outbox`),
	)
}

// expectTotals checks that the amounts that a query selects add up, for each wallet, to its credits.
func (t *trial) expectTotals(ctx context.Context, what, query string) error {
	owed := map[string]int64{}
	for n := range t.options.count {
		credit := t.path.credit(n)
		owed[credit.Wallet] += credit.Amount
	}
	var found peer.Credit
	rows, _ := t.servers.database.Query(ctx, query) // ForEachRow returns the error
	_, err := pgx.ForEachRow(rows, []any{&found.Wallet, &found.Amount}, func() error {
		owed[found.Wallet] -= found.Amount
		return nil
	})
	wrong := 0
	for _, amount := range owed {
		if amount != 0 {
			wrong++
		}
	}
	return errors.Join(err, expect(what, wrong, 0))
}
