package sdk

import (
	"errors"
	"time"

	"github.com/kzhost/kzhost/sdk/abi"
)

// Permanent marks err as one that no retry can help: the message goes to the
// dead-letter queue at once. The mark survives wrapping with %w. The result is
// an error even if err is nil.
func Permanent(err error) error {
	return &markedError{cause: err, status: abi.Permanent}
}

// RetryAfter marks err as an outage of something that the plugin depends on.
// The message is tried again after at least d, up to an hour, and spends an attempt
// only if other messages succeed meanwhile. The mark survives wrapping with %w.
// The result is an error even if err is nil.
func RetryAfter(d time.Duration, err error) error {
	return &markedError{cause: err, status: abi.Unavailable, wait: d}
}

type markedError struct {
	cause  error
	status abi.Status
	wait   time.Duration
}

func (e *markedError) Error() string {
	if e.cause == nil {
		return "no reason given"
	}
	return e.cause.Error()
}

func (e *markedError) Unwrap() error { return e.cause }

// classify returns the status of a failure and the wait that it asks for. The outermost mark wins.
func classify(err error) (status abi.Status, wait time.Duration) {
	if marked, ok := errors.AsType[*markedError](err); ok {
		return marked.status, marked.wait
	}
	return abi.Failed, 0
}
