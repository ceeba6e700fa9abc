package main

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"
)

type user struct {
	Name  string `json:"name"`
	Email string `json:"email"`
}

// service signs users up and mails each an activation link. It has no broker
// client, no retry loop and no table of seen messages.
type service struct {
	db       *pgxpool.Pool
	verifier *standardwebhooks.Webhook
	mail     func(to string) error
}

// signUp writes the event and the user in one transaction: both commit, or neither does.
func (s *service) signUp(ctx context.Context, u user) (eventID string, err error) {
	err = pgx.BeginFunc(ctx, s.db, func(tx pgx.Tx) error {
		err := tx.QueryRow(ctx, `SELECT kzhost_publish('evt.user.registered', 1, $1)`, u).Scan(&eventID)
		if err != nil {
			return err
		}
		_, err = tx.Exec(ctx, `INSERT INTO users (name, email) VALUES ($1, $2)`, u.Name, u.Email)
		return err
	})
	return eventID, err
}

// receive is the webhook. Its status tells kzhost what to do with the event.
func (s *service) receive(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, 1<<20))
	var u user
	switch {
	case err != nil:
		problem(w, http.StatusBadRequest, "the body is cut short, or over 1 MiB")
	case s.verifier.Verify(body, r.Header) != nil:
		problem(w, http.StatusUnauthorized, "the signature does not match")
	case json.Unmarshal(body, &u) != nil || !strings.Contains(u.Email, "@"):
		problem(w, http.StatusUnprocessableEntity, "the event has no email address") // dead-lettered at once
	case s.mail(u.Email) != nil:
		problem(w, http.StatusServiceUnavailable, "the mail server is down") // retried
	default:
		w.WriteHeader(http.StatusNoContent) // done
	}
}

// problem answers as RFC 9457 has it, so that a dead letter's reason holds the detail.
func problem(w http.ResponseWriter, status int, detail string) {
	w.Header().Set("Content-Type", "application/problem+json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(map[string]string{"title": http.StatusText(status), "detail": detail})
}
