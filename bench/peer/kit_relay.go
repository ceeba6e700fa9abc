package peer

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"
	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/kzhost/kzhost/internal/timing"
)

// KitRelayIndex spares the kit's query a sort of the whole backlog for each batch.
const KitRelayIndex = `CREATE INDEX ON outbox (created_at) WHERE published_at IS NULL`

const (
	lockBatch = `
		SELECT id, exchange, routing_key, message_id, payload, headers FROM outbox
		WHERE published_at IS NULL AND next_attempt_at <= now()
		ORDER BY created_at LIMIT 100 FOR UPDATE SKIP LOCKED`
	markPublished = `UPDATE outbox SET published_at = now() WHERE id = $1`

	idlePause = 50 * time.Millisecond
)

type outboxRow struct {
	ID                              pgtype.UUID
	Exchange, RoutingKey, MessageID string
	Payload                         []byte
	Headers                         amqp.Table
}

// kitRelay relays one batch after another, and pauses only when there is none.
func (j Job) kitRelay(ctx context.Context, ch *amqp.Channel) error {
	conn, err := pgx.Connect(ctx, j.DatabaseURL)
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	for ctx.Err() == nil {
		var relayed int
		err := pgx.BeginFunc(ctx, conn, func(tx pgx.Tx) (err error) {
			relayed, err = relayBatch(ctx, tx, ch)
			return err
		})
		if err != nil {
			return err
		}
		if relayed == 0 {
			timing.Sleep(ctx, idlePause)
		}
	}
	return nil
}

// relayBatch publishes without confirms, and marks each row as it goes.
func relayBatch(ctx context.Context, tx pgx.Tx, ch *amqp.Channel) (int, error) {
	rows, err := tx.Query(ctx, lockBatch)
	if err != nil {
		return 0, err
	}
	batch, err := pgx.CollectRows(rows, pgx.RowToStructByPos[outboxRow])
	if err != nil {
		return 0, err
	}
	for _, row := range batch {
		if err := ch.PublishWithContext(ctx, row.Exchange, row.RoutingKey, false, false, publishing(row.MessageID, row.Headers, row.Payload)); err != nil {
			return 0, err
		}
		if _, err := tx.Exec(ctx, markPublished, row.ID); err != nil {
			return 0, err
		}
	}
	return len(batch), nil
}
