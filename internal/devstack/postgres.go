package devstack

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"path/filepath"
	"strconv"
	"syscall"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/kzhost/kzhost/internal/devstack/daemon"
)

// PostgresOptions are the departures from a stock server.
type PostgresOptions struct {
	// Settings are lines of postgresql.conf, by name.
	Settings map[string]string
	TLS      *TLS
}

// Postgres is a private PostgreSQL server, as durable as a real one. Kill is
// `pg_ctl stop -m immediate`, Stop is `-m fast`, and Start follows either.
type Postgres struct {
	*daemon.Server
	password string
	tls      *TLS
}

// StartPostgres creates a database cluster and starts its server.
func StartPostgres(ctx context.Context, options PostgresOptions) (*Postgres, error) {
	bin, err := postgresBin()
	if err != nil {
		return nil, err
	}
	home, err := daemon.NewHome("postgres", daemon.NotRoot, 1)
	if err != nil {
		return nil, err
	}
	p := &Postgres{password: newPassword(), tls: options.TLS}
	p.Server = &daemon.Server{
		Home: home,
		// SIGKILL would leave shared memory behind.
		Command:    daemon.Command{Path: filepath.Join(bin, "postgres"), Args: postgresArgs(home, options), KillSignal: syscall.SIGQUIT},
		StopSignal: syscall.SIGINT,
		Ready:      p.ping,
	}
	if err = p.initialize(ctx, bin); err == nil {
		err = p.Start(ctx)
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("starting PostgreSQL: %w", err), p.Close())
	}
	return p, nil
}

// Address returns the server's host and port.
func (p *Postgres) Address() string { return daemon.Address(p.Home.Port(0)) }

// URL returns a superuser's URL, for pgx and psql alike.
func (p *Postgres) URL() string {
	query := url.Values{"sslmode": {"disable"}}
	if p.tls != nil {
		query = url.Values{"sslmode": {"verify-full"}, "sslrootcert": {p.tls.CA}}
	}
	return fmt.Sprintf("postgres://%s:%s@%s/postgres?%s", user, p.password, p.Address(), query.Encode())
}

// Psql returns the path of the psql that comes with the server.
func Psql() (string, error) {
	bin, err := postgresBin()
	if err != nil {
		return "", err
	}
	return filepath.Join(bin, "psql"), nil
}

func postgresBin() (string, error) {
	return daemon.Package{
		Name:     "postgres",
		Programs: []string{"postgres", "initdb", "psql"},
		Dirs:     []string{"/usr/lib/postgresql/[1-9][0-9]/bin", "/opt/homebrew/opt/postgresql*/bin", "/usr/local/opt/postgresql*/bin"},
		Install:  "apt-get install postgresql, brew install postgresql@18, or postgresql from conda-forge",
	}.Locate()
}

func postgresArgs(home *daemon.Home, options PostgresOptions) []string {
	args := []string{
		"-D", home.Path("data"),
		"-p", strconv.Itoa(home.Port(0)),
		"--listen_addresses=127.0.0.1",
		"--unix_socket_directories=",
		"--hba_file=" + home.Path("hba.conf"),
	}
	if options.TLS != nil {
		args = append(args, "--ssl=on", "--ssl_cert_file="+home.Path("cert.pem"), "--ssl_key_file="+home.Path("key.pem"))
	}
	for name, value := range options.Settings {
		args = append(args, "--"+name+"="+value)
	}
	return args
}

func (p *Postgres) initialize(ctx context.Context, bin string) error {
	files := map[string]string{"password": p.password, "hba.conf": "host all all 127.0.0.1/32 password\n"}
	if p.tls != nil {
		files["hba.conf"] = "hostssl all all 127.0.0.1/32 password\n"
		if err := p.tls.copyTo(files); err != nil {
			return err
		}
	}
	if err := p.Home.Write(files); err != nil {
		return err
	}
	_, err := p.Home.Run(ctx, daemon.Command{
		Path:       filepath.Join(bin, "initdb"),
		Args:       []string{"--pgdata=data", "--username=" + user, "--pwfile=password", "--encoding=UTF8", "--locale=C", "--no-sync"},
		KillSignal: syscall.SIGQUIT,
	})
	return err
}

func (p *Postgres) ping(ctx context.Context) error {
	conn, err := pgconn.Connect(ctx, p.URL())
	if err != nil {
		return err
	}
	return conn.Close(ctx)
}
