package admin

import (
	"errors"
	"fmt"
	"io"
	"math"
	"net/http"

	"go.opentelemetry.io/otel/propagation"

	"github.com/kzhost/kzhost/internal/broker"
	"github.com/kzhost/kzhost/internal/config"
	"github.com/kzhost/kzhost/internal/errkind"
	"github.com/kzhost/kzhost/internal/ingest"
	"github.com/kzhost/kzhost/internal/message"
)

const idempotencyKey = "Idempotency-Key"

// published is an event that is durable.
type published struct {
	ID string `json:"id"`
}

func (s *Server) publish(r *request) error {
	event := ingest.Event{
		ID:      r.Header.Get(idempotencyKey),
		Type:    r.PathValue("type"),
		Version: r.query.number("version", 0, math.MaxInt32),
		Delay:   parsed(&r.query, "delay", config.ParseDuration),
	}
	if keys := r.Header.Values(idempotencyKey); len(keys) > 1 || len(keys) == 1 && event.ID == "" {
		r.query.refuse(idempotencyKey, "invalid", "must be given once, with a value, or not at all")
	}
	cause := &message.Message{ID: r.query.text("correlationId")}
	if len(cause.ID) > broker.MaxName {
		r.query.refuse("correlationId", "too-long", fmt.Sprintf("can have %d bytes at most", broker.MaxName))
	}
	err := r.query.err()
	if err != nil {
		return err
	}
	body := &allowance{of: s.eventBytes, body: http.MaxBytesReader(r.w, r.Body, message.MaxBody)}
	if event.Body, err = readBody(body); err != nil {
		body.release()
		return err
	}
	trace := propagation.TraceContext{}.Extract(r.Context(), propagation.HeaderCarrier(r.Header))
	publisher, done := s.opts.Host.Publisher()
	defer done()
	ids, err := publisher.PublishAndRelease(r.Context(), body.release, event.CausedBy(trace, cause))
	if err != nil {
		return err
	}
	return r.answer(http.StatusAccepted, published{ids[0]})
}

func readBody(from io.Reader) ([]byte, error) {
	body, err := io.ReadAll(from)
	if errors.Is(err, errNoAllowance) {
		return nil, newProblem(http.StatusTooManyRequests, "busy",
			fmt.Sprintf("This host holds its limit of %d MiB of events that are not yet durable. This one was not published; send it again later.", maxEventBytes>>20))
	}
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		return nil, newProblem(http.StatusRequestEntityTooLarge, "too_large", fmt.Sprintf("The body is over the limit of %d MiB.", message.MaxBody>>20))
	}
	if err != nil {
		return nil, invalid(errkind.InvalidError{Field: "body", Code: "invalid", Message: "did not arrive whole within 10 s"})
	}
	return body, nil
}
