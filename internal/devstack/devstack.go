// Package devstack starts throw-away RabbitMQ and PostgreSQL servers, for
// `kzhost dev`, tests and benchmarks alike. They listen on loopback only, and
// neither they nor their data outlive the process that started them.
package devstack

import (
	"context"
	"crypto/rand"
	"errors"
	"os"
	"strings"

	"golang.org/x/sync/errgroup"
)

// user is the account on both servers.
const user = "kzhost"

// Stack is a broker and a database.
type Stack struct {
	Broker   *RabbitMQ
	Database *Postgres
}

// Start starts both servers with their default settings. The context bounds
// only the start: they run until Close, so that their clients can drain.
func Start(ctx context.Context) (*Stack, error) {
	return StartWith(ctx, RabbitMQOptions{}, PostgresOptions{})
}

// StartWith is Start with options.
func StartWith(ctx context.Context, broker RabbitMQOptions, database PostgresOptions) (*Stack, error) {
	var s Stack
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() (err error) {
		s.Broker, err = StartRabbitMQ(ctx, broker)
		return err
	})
	group.Go(func() (err error) {
		s.Database, err = StartPostgres(ctx, database)
		return err
	})
	if err := group.Wait(); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return &s, nil
}

// Close ends both servers and removes their data.
func (s *Stack) Close() error {
	var err error
	if s.Broker != nil {
		err = s.Broker.Close()
	}
	if s.Database != nil {
		err = errors.Join(err, s.Database.Close())
	}
	return err
}

// TLS names the PEM files of a server that accepts TLS connections only. The
// certificate must be valid for 127.0.0.1.
type TLS struct{ CA, Cert, Key string }

// copyTo adds the server's own copies to the files of its home, since it may
// run as another user.
func (t *TLS) copyTo(files map[string]string) error {
	for name, path := range map[string]string{"ca.pem": t.CA, "cert.pem": t.Cert, "key.pem": t.Key} {
		content, err := os.ReadFile(path)
		if err != nil {
			return err
		}
		files[name] = string(content)
	}
	return nil
}

// newPassword keeps the machine's other users out, and is short enough to print in a URL.
func newPassword() string { return "pw" + strings.ToLower(rand.Text()[:14]) }
