package webhook

import (
	"cmp"
	"fmt"
	"net/http"
	"net/url"
	"time"

	"github.com/kzhost/kzhost/internal/message"
)

// untyped is the type of a message with no envelope and no routing key.
const untyped = "kzhost.message"

// cloudEvents adds the attributes of CloudEvents 1.0 in HTTP's binary mode.
type cloudEvents struct {
	fixedSource bool // the file sets ce-source
}

func newCloudEvents(fixed http.Header) (*cloudEvents, error) {
	for _, name := range []string{"ce-specversion", "ce-id", "ce-type", "ce-time", "ce-correlationid"} {
		if fixed.Values(name) != nil {
			return nil, fmt.Errorf("webhook.headers: format: cloudevents sets %s itself; remove it", name)
		}
	}
	return &cloudEvents{fixedSource: fixed.Values("ce-source") != nil}, nil
}

func (c *cloudEvents) describe(h *head, m *message.Message, id string) {
	h.addAttribute("ce-specversion", "1.0")
	h.addAttribute("ce-id", id)
	h.addAttribute("ce-type", cmp.Or(m.Type(), untyped))
	h.addAttribute("ce-correlationid", m.CorrelationID())
	if !c.fixedSource {
		h.addAttribute("ce-source", sourceOf(m))
	}
	at, err := time.Parse(time.RFC3339, m.Header(message.HeaderOccurredAt))
	if err != nil {
		at = m.Properties.Timestamp.UTC()
	}
	// A receiver refuses the whole event over a time that it cannot read, such as
	// milliseconds taken for seconds, whose year has five digits.
	if text, err := at.MarshalText(); err == nil && !at.IsZero() {
		h.addAttribute("ce-time", string(text))
	}
}

// sourceOf returns a URI reference, whatever bytes the names hold.
func sourceOf(m *message.Message) string {
	if producer := m.Header(message.HeaderProducer); producer != "" {
		return "/producers/" + url.PathEscape(producer)
	}
	return "/queues/" + url.PathEscape(m.Queue)
}
