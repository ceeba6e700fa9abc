package main

import (
	"context"
	_ "embed"
	"errors"

	"github.com/google/uuid"
	"github.com/jackc/pgx/v5"
	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/kzhost/kzhost/bench/peer"
)

//go:embed kit.sql
var kitTables string

const (
	deadLetterExchange = "krizaka.dlx"
	deadLetterQueue    = peer.Queue + ".dlq"
)

// servers is the benchmark's own view of the broker and the database.
type servers struct {
	brokerURL, databaseURL string
	broker                 *amqp.Connection
	channel                *amqp.Channel
	database               *pgx.Conn
}

func connect(ctx context.Context, brokerURL, databaseURL string) (s *servers, err error) {
	s = &servers{brokerURL: brokerURL, databaseURL: databaseURL}
	if s.broker, err = amqp.Dial(brokerURL); err != nil {
		return nil, err
	}
	if s.channel, err = s.broker.Channel(); err == nil {
		s.database, err = pgx.Connect(ctx, databaseURL)
	}
	if err != nil {
		return nil, errors.Join(err, s.broker.Close())
	}
	return s, nil
}

func (s *servers) close(ctx context.Context) {
	s.broker.Close()
	s.database.Close(ctx)
}

// reset replaces the tables and queues with empty ones, shaped as the kit has them.
func (s *servers) reset(ctx context.Context) error {
	_, err := s.database.Exec(ctx, kitTables)
	return errors.Join(
		err,
		s.channel.ExchangeDeclare(peer.Exchange, "topic", true, false, false, false, nil),
		s.channel.ExchangeDeclare(deadLetterExchange, "direct", true, false, false, false, nil),
		s.replaceQueue(deadLetterQueue, deadLetterExchange, deadLetterQueue, amqp.Table{"x-queue-type": "quorum"}),
		s.replaceQueue(peer.Queue, peer.Exchange, peer.RoutingKey, amqp.Table{
			"x-queue-type":              "quorum",
			"x-dead-letter-exchange":    deadLetterExchange,
			"x-dead-letter-routing-key": deadLetterQueue,
		}),
	)
}

func (s *servers) replaceQueue(name, exchange, key string, arguments amqp.Table) error {
	if _, err := s.channel.QueueDelete(name, false, false, false); err != nil {
		return err
	}
	if _, err := s.channel.QueueDeclare(name, true, false, false, false, arguments); err != nil {
		return err
	}
	return s.channel.QueueBind(name, key, exchange, false, nil)
}

func (s *servers) fillOutbox(ctx context.Context, count int) error {
	_, err := s.database.CopyFrom(ctx, pgx.Identifier{"outbox"},
		[]string{"id", "exchange", "routing_key", "message_id", "payload", "headers"},
		pgx.CopyFromSlice(count, func(n int) ([]any, error) {
			id := uuid.NewString()
			return []any{uuid.New(), peer.Exchange, peer.RoutingKey, id, peer.Body(id, n), peer.Envelope(id)}, nil
		}))
	if err != nil {
		return err
	}
	_, err = s.database.Exec(ctx, "VACUUM ANALYZE outbox")
	return err
}

func (s *servers) fillQueue(ctx context.Context, count int, body func(id string, n int) []byte) error {
	ch, err := s.broker.Channel()
	if err != nil {
		return err
	}
	defer ch.Close()
	return peer.Publish(ctx, ch, count, body)
}

// queue returns a queue's ready messages and consumers. It is one small round trip.
func (s *servers) queue(name string) (amqp.Queue, error) {
	return s.channel.QueueDeclarePassive(name, true, false, false, false, nil)
}

func (s *servers) pendingRows(ctx context.Context) (n int, err error) {
	err = s.database.QueryRow(ctx, "SELECT count(*) FROM outbox WHERE published_at IS NULL").Scan(&n)
	return n, err
}

func (s *servers) doneRows(ctx context.Context) (n int, err error) {
	err = s.database.QueryRow(ctx, "SELECT count(*) FROM processed_messages").Scan(&n)
	return n, err
}
