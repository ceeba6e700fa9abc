package peer

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"

	"github.com/jackc/pgx/v5/pgxpool"
	amqp "github.com/rabbitmq/amqp091-go"
	"golang.org/x/sync/errgroup"
)

const (
	recordProcessed   = `INSERT INTO processed_messages (consumer, message_id) VALUES ($1, $2) ON CONFLICT DO NOTHING`
	prefetchPerWorker = 16
)

// kitConsumer gives every worker a database connection and a kept-alive HTTP connection.
func (j Job) kitConsumer(ctx context.Context, ch *amqp.Channel) error {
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
	client := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: j.Workers, DisableCompression: true}}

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
				if err := j.handle(ctx, pool, client, delivery); err != nil {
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

// handle records the message before the call, as the kit does, and acks it alone.
func (j Job) handle(ctx context.Context, pool *pgxpool.Pool, client *http.Client, delivery amqp.Delivery) error {
	recorded, err := pool.Exec(ctx, recordProcessed, Queue, delivery.MessageId)
	if err != nil {
		return err
	}
	if recorded.RowsAffected() == 1 {
		if err := j.call(ctx, client, delivery); err != nil {
			return err
		}
	}
	return delivery.Ack(false)
}

func (j Job) call(ctx context.Context, client *http.Client, delivery amqp.Delivery) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, j.WebhookURL, bytes.NewReader(delivery.Body))
	if err != nil {
		return err
	}
	request.Header.Set("Content-Type", delivery.ContentType)
	request.Header.Set("Idempotency-Key", delivery.MessageId)
	for name, value := range delivery.Headers {
		request.Header.Set(name, fmt.Sprint(value))
	}
	response, err := client.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusNoContent {
		return fmt.Errorf("the webhook answered %s", response.Status)
	}
	_, err = io.Copy(io.Discard, response.Body)
	return err
}
