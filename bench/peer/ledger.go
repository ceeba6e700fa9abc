package peer

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/google/uuid"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"
	amqp "github.com/rabbitmq/amqp091-go"
)

// What the ledger runs and emits, as a plugin and natively.
const (
	CreditSQL = `UPDATE wallets SET balance = balance + $2 WHERE id = $1`
	Credited  = "evt.wallet.credited"
)

const emitSQL = `
	INSERT INTO outbox (id, exchange, routing_key, message_id, payload, headers, created_at, attempts, next_attempt_at)
	VALUES (gen_random_uuid(), $1, $2, $3, $4, $5, now(), 0, now()) ON CONFLICT DO NOTHING`

// Credit is the body of a message for the ledger.
type Credit struct {
	Wallet string `json:"wallet"`
	Amount int64  `json:"amount"`
}

type creditedEvent struct {
	Credit
	ID string `json:"credit"`
}

type envelope struct {
	Type          string    `json:"kz-type"`
	Version       string    `json:"kz-version"`
	Producer      string    `json:"kz-producer"`
	CorrelationID string    `json:"kz-correlation-id"`
	OccurredAt    time.Time `json:"kz-occurred-at"`
}

// credit handles a message in a transaction of its own, in two round trips: the
// statements, and once their row counts are known, the end. pgx keeps each one prepared.
func credit(ctx context.Context, pool *pgxpool.Pool, delivery amqp.Delivery) error {
	event := creditedEvent{ID: delivery.MessageId}
	if err := json.Unmarshal(delivery.Body, &event.Credit); err != nil {
		return err
	}
	correlationID, _ := delivery.Headers["kz-correlation-id"].(string)
	headers := envelope{Credited, "1", Producer, correlationID, time.Now().UTC()}

	var recorded, updated int64
	var batch pgx.Batch
	batch.Queue("BEGIN")
	batch.Queue(recordProcessed, Queue, event.ID).Exec(countInto(&recorded))
	batch.Queue(emitSQL, Exchange, Credited, uuid.NewString(), event, headers)
	// The wallet comes last, so that its lock is held for the shortest time.
	batch.Queue(CreditSQL, event.Wallet, event.Amount).Exec(countInto(&updated))

	conn, err := pool.Acquire(ctx)
	if err != nil {
		return err
	}
	defer conn.Release()
	switch err = conn.SendBatch(ctx, &batch).Close(); {
	case err != nil:
	case recorded == 0:
		_, err = conn.Exec(ctx, "ROLLBACK")
	case updated != 1:
		err = fmt.Errorf("there is no wallet %q", event.Wallet)
	default:
		_, err = conn.Exec(ctx, "COMMIT")
	}
	return err
}

func countInto(rows *int64) func(pgconn.CommandTag) error {
	return func(tag pgconn.CommandTag) error {
		*rows = tag.RowsAffected()
		return nil
	}
}
