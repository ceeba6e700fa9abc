package message

import (
	"strconv"
	"time"
)

// PropertyPrefix goes before a property's name to make the header in which a handler gets it.
const PropertyPrefix = "kz-property-"

// Properties are the AMQP properties that kzhost only passes on. Of the rest, user_id and
// expiration cannot survive a retry, so no handler sees them in any attempt.
type Properties struct {
	CorrelationID string
	ReplyTo       string
	Type          string
	AppID         string
	Priority      uint8
	Timestamp     time.Time
}

// EachProperty yields those that are set, by name and as text. It leaves out the timestamp
// of a message with an envelope, which has a finer one.
func (m *Message) EachProperty(yield func(name, value string) bool) {
	p := &m.Properties
	var priority, timestamp string
	if p.Priority != 0 {
		priority = strconv.Itoa(int(p.Priority))
	}
	if !p.Timestamp.IsZero() && m.Header(HeaderOccurredAt) == "" {
		timestamp = p.Timestamp.UTC().Format(time.RFC3339)
	}
	for _, property := range [...]Header{
		{"correlation-id", p.CorrelationID}, {"reply-to", p.ReplyTo}, {"type", p.Type},
		{"app-id", p.AppID}, {"priority", priority}, {"timestamp", timestamp},
	} {
		if property.Value != "" && !yield(property.Name, property.Value) {
			return
		}
	}
}
