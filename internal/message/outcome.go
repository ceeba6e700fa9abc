package message

import (
	"context"
	"time"
)

// Handler is what kzhost calls for each message: a webhook or a plugin.
//
// Handle is called concurrently and must not change m. It keeps to its queue's
// timeout, and returns promptly once its context ends, in both cases with a Failed
// outcome. The caller knows whether it cancelled the call itself.
type Handler interface {
	Handle(ctx context.Context, m *Message) Outcome
}

// Outcome is how one call ended.
type Outcome struct {
	Kind Kind
	// Reason is one line on the cause. It can quote the handler, and so the body:
	// it goes into the dead letter, never into the log.
	Reason string
	// Detail is the guest's stack, or the response's status and the start of its body.
	Detail string
	// Summary names the cause in kzhost's own words ("HTTP 503", "timeout"). It
	// holds nothing from the message or the answer, so it may be logged.
	Summary string
	// RetryAfter is the least wait that the handler asked for.
	RetryAfter time.Duration
	// SlowDown, with Refused, says that the target is up but wants fewer calls.
	SlowDown bool
	// Offline, with Refused, says that no other message would have reached the handler either.
	Offline bool
	// Effects count only with Done.
	Effects Effects
}

// Kind is one of the five outcomes.
type Kind uint8

const (
	// Failed spends an attempt. It is the zero value, so that an outcome that
	// nobody set never counts as done.
	Failed Kind = iota
	// Done means that the message was handled.
	Done
	// Permanent means that no retry can help.
	Permanent
	// Unavailable may be an outage or this message's fault; other calls tell which.
	Unavailable
	// Refused means that the target never looked at the message.
	Refused
)

func (k Kind) String() string {
	return [...]string{"failed", "done", "permanent", "unavailable", "refused"}[k]
}
