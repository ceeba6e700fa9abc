package deadletter

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"strconv"
	"strings"
	"time"

	"github.com/google/uuid"

	"github.com/kzhost/kzhost/internal/broker"
	"github.com/kzhost/kzhost/internal/message"
)

// HeaderMoved is a table with the queue that a migrated message was routed to and the key
// that did it, for as long as it has another.
const HeaderMoved = "kz-moved"

// IsNote reports whether a header is that one or message.HeaderParked, which no handler sees.
func IsNote(name string) bool { return name == message.HeaderParked || name == HeaderMoved }

// InletPrefix begins the name of the exchange through which a migration puts messages back.
const InletPrefix = "kzhost.inlet."

// putBack reports whether an exchange only returned a message to its queue.
func putBack(exchange string) bool { return exchange == "" || strings.HasPrefix(exchange, InletPrefix) }

// The headers that a letter has only while it is in the DLQ.
const (
	// headerRound names the round that last moved the letter to the back.
	headerRound = "kz-round"
	// headerPriority stands in for the property, with which a letter would jump the queue.
	// It holds a number, or noPriority. A letter without it has the priority that it came with.
	headerPriority = "kz-priority"
	// headerRef holds Letter.Ref.
	headerRef = "kz-ref"
)

const noPriority = "none"

func isDLQHeader(name string) bool {
	return name == headerRound || name == headerPriority || name == headerRef
}

// Letter is a dead letter, without its content.
type Letter struct {
	ID            string `json:"id"`
	Type          string `json:"type"`
	CorrelationID string `json:"correlationId,omitempty"`
	Digest        string `json:"digest,omitempty"` // tells letters with no id apart, by their content
	Group         string `json:"group"`            // the reason, masked
	Failure
	Size int `json:"size"` // of the body, in bytes
	// Ref tells a letter from every other, even one with the same id and content. It is given by the
	// first round that meets the letter, and begins with the time, so a later letter has a greater one.
	Ref string `json:"ref"`
}

// Taken is a dead letter that a Store has in hand, with its content.
type Taken struct {
	Letter
	Message message.Message // under its first routing key
	// copy is the letter as it would be written today, addressed to its DLQ.
	copy    *broker.Publishing
	returns int  // how often it was requeued
	fresh   bool // no round has met it before
}

func take(r *broker.Received, dlq string, id message.Field) *Taken {
	t := &Taken{Message: r.Message(), copy: r.Republish("", dlq), returns: r.Redeliveries()}
	adopt(r, t.copy.Headers)
	t.Failure = failureOf(t.copy.Headers)
	t.Message.RoutingKey = t.RoutingKey
	t.Message.ID = id.Of(&t.Message)
	t.ID, t.Type, t.Size, t.Group = t.Message.ID, t.Message.Type(), len(r.Body()), Mask(t.Reason)
	t.CorrelationID = t.Message.CorrelationID()
	if t.Ref, _ = t.copy.Headers[headerRef].(string); uuid.Validate(t.Ref) != nil {
		t.Ref, t.fresh = uuid.Must(uuid.NewV7()).String(), true
	}
	if t.ID == "" {
		t.Digest = fmt.Sprintf("%x", t.fingerprint())
	}
	return t
}

// readBy reports whether the letter was in the DLQ when a round met the one with that ref.
func (t *Taken) readBy(ref string) bool { return !t.fresh && t.Ref <= ref }

// fingerprint stays the same when a letter is moved, or is replayed and dies again.
type fingerprint [12]byte

func (t *Taken) fingerprint() fingerprint {
	hash := sha256.New()
	_, _ = fmt.Fprintf(hash, "%q%q%q", t.ID, t.Type, t.CorrelationID) // a hash takes every write
	hash.Write(t.Message.Body)
	return fingerprint(hash.Sum(nil))
}

// adopt restates in our headers why the broker itself dead-lettered a message,
// because its own x-death does not survive a rotation.
func adopt(r *broker.Received, kept broker.Table) {
	deaths, _ := r.Headers()["x-death"].([]any)
	if _, marked := kept[headerReason]; marked || len(deaths) == 0 {
		return
	}
	death, _ := deaths[0].(broker.Table)
	kept[headerReason] = "dead-lettered by the broker: " + broker.Text(death["reason"])
	kept[headerDetail] = "x-death: " + broker.Text(deaths)
	kept[headerFailedAt] = broker.Text(death["time"])

	// A message that came back from a wait queue or a replay died under its queue's name.
	exchange := broker.Text(death["exchange"])
	note, parked := kept[message.HeaderParked].(broker.Table)
	_, replayed := kept[HeaderRoutingKey]
	keys, _ := death["routing-keys"].([]any)
	switch {
	case exchange == "" && parked:
		origin := message.DecodeParked(note)
		kept[HeaderExchange], kept[HeaderRoutingKey] = origin.Exchange, origin.RoutingKey
	case putBack(exchange) && replayed:
	case len(keys) > 0:
		kept[HeaderExchange], kept[HeaderRoutingKey] = exchange, broker.Text(keys[0])
	}
}

func failureOf(headers broker.Table) Failure {
	f := Failure{
		Reason:     broker.Text(headers[headerReason]),
		Detail:     broker.Text(headers[headerDetail]),
		Exchange:   broker.Text(headers[HeaderExchange]),
		RoutingKey: broker.Text(headers[HeaderRoutingKey]),
	}
	if f.Reason == "" { // a Java exception with no message still has a class
		f.Reason, _, _ = strings.Cut(f.Detail, "\n")
	}
	// The kit writes neither of these.
	f.Attempts, _ = strconv.Atoi(broker.Text(headers[headerAttempts]))
	f.FailedAt, _ = time.Parse(time.RFC3339, broker.Text(headers[headerFailedAt]))
	return f
}

// kept returns the copy that takes the letter's place at the back of the DLQ.
func (t *Taken) kept(round string) *broker.Publishing {
	letter := t.copy
	letter.Headers[headerRound], letter.Headers[headerRef] = round, t.Ref
	lower(letter)
	if letter.HeaderRoom() < 0 { // a letter that kzhost did not write may have no room for those two headers
		letter.Headers[headerReason] = clip(t.Reason, maxReason)
		fit(letter, t.Detail)
	}
	return letter
}

// lower gives a letter priority 0, the only one at which it is sure to join the back of a queue.
// It notes the priority that the letter had, for a replay to restore.
func lower(letter *broker.Publishing) {
	switch {
	case letter.Priority > 0:
		letter.Headers[headerPriority] = int32(letter.Priority)
	case !letter.HasPriority && letter.Headers[headerPriority] == nil:
		letter.Headers[headerPriority] = noPriority
	}
	letter.Priority, letter.HasPriority = 0, true
}

// unmoved returns the letter without the traces of being moved to the back.
func (t *Taken) unmoved() *broker.Publishing {
	p := *t.copy
	p.Headers = maps.Clone(p.Headers)
	if priority, ok := p.Headers[headerPriority].(int32); ok {
		p.Priority = uint8(priority & 0xff)
	} else if p.Headers[headerPriority] == noPriority {
		p.HasPriority = false
	}
	maps.DeleteFunc(p.Headers, func(name string, _ any) bool { return isDLQHeader(name) })
	return &p
}

// replayed returns the message for its work queue alone. Of its past it keeps only
// where it first came from, which Origin reads.
func (t *Taken) replayed(queue string) *broker.Publishing {
	p := t.unmoved()
	p.Key = queue
	for _, name := range []string{headerReason, headerDetail, headerAttempts, headerFailedAt, message.HeaderParked} {
		delete(p.Headers, name)
	}
	return p
}
