package peer

import (
	"context"

	"github.com/jackc/pgx/v5/pgxpool"
	amqp "github.com/rabbitmq/amqp091-go"
	"golang.org/x/sync/errgroup"
)

const (
	recordProcessed   = `INSERT INTO processed_messages (consumer, message_id) VALUES ($1, $2) ON CONFLICT DO NOTHING`
	prefetchPerWorker = 16
)

type handler func(context.Context, *pgxpool.Pool, amqp.Delivery) error

// consume gives every worker a database connection, and acks each message alone.
func (j Job) consume(ctx context.Context, ch *amqp.Channel, handle handler) error {
	config, err := pgxpool.ParseConfig(j.DatabaseURL)
	if err != nil {
		return err
	}
	config.MaxConns = int32(j.Workers)
	pool, err := pgxpool.NewWithConfig(ctx, config)
	if err != nil {
		return err
	}
	defer pool.Close()
	if err := fill(ctx, pool); err != nil {
		return err
	}

	deliveries, err := subscribe(ch, j.Workers*prefetchPerWorker)
	if err != nil {
		return err
	}
	workers, ctx := errgroup.WithContext(ctx)
	for range j.Workers {
		workers.Go(func() error {
			for {
				delivery, err := next(ctx, deliveries)
				if err != nil {
					return err
				}
				if err := handle(ctx, pool, delivery); err != nil {
					return err
				}
				if err := delivery.Ack(false); err != nil {
					return err
				}
			}
		})
	}
	return workers.Wait()
}

// fill opens all of a pool's connections, which belongs to start-up.
func fill(ctx context.Context, pool *pgxpool.Pool) error {
	for range pool.Config().MaxConns {
		conn, err := pool.Acquire(ctx)
		if err != nil {
			return err
		}
		defer conn.Release()
	}
	return nil
}
