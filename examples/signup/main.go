// Signup is the service in `make demo`. service.go is the part to copy: it writes
// users with their events, and receives kzhost's webhook. tour.go drives it, and
// tells what happened.
package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"
)

// These match kzhost.yaml.
const (
	webhookSecret = "whsec_Zm9yIHRoZSBkZW1vIG9ubHksIG5vdCBhIHNlY3JldA==" // public: a real one belongs in the environment
	signupPort    = "9465"
	adminPort     = "9464"
	pluginQueue   = "signup.welcome"
	webhookQueue  = "signup.activation"
)

func main() {
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "signup:", err)
		os.Exit(1)
	}
}

func run() error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()

	if os.Getenv("DATABASE_URL") == "" {
		return errors.New("DATABASE_URL is not set; start this service with `make demo`")
	}
	db, err := pgxpool.New(ctx, os.Getenv("DATABASE_URL"))
	if err != nil {
		return err
	}
	defer db.Close()
	verifier, err := standardwebhooks.NewWebhook(webhookSecret)
	if err != nil {
		return err
	}
	listener, err := net.Listen("tcp", "127.0.0.1:"+cmp.Or(os.Getenv("DEMO_SIGNUP_PORT"), signupPort))
	if err != nil {
		return fmt.Errorf("%w; set DEMO_SIGNUP_PORT to a free port", err)
	}

	t := &tour{metricsURL: "http://127.0.0.1:" + cmp.Or(os.Getenv("DEMO_ADMIN_PORT"), adminPort) + "/metrics"}
	t.service = &service{db: db, verifier: verifier, mail: t.mail}
	mux := http.NewServeMux()
	mux.Handle("POST /events", t.watch(t.service.receive))
	server := &http.Server{Handler: mux, ReadTimeout: 10 * time.Second}
	defer server.Close()
	served := make(chan error, 1)
	go func() { served <- server.Serve(listener) }()

	if err := t.run(ctx); err != nil && ctx.Err() == nil {
		return err
	}
	select {
	case err := <-served:
		return err
	case <-ctx.Done():
		return nil
	}
}
