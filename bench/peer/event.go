package peer

import (
	"fmt"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

const eventBody = `{"userId": %q, "email": "user%06d@example.com", "displayName": "User %06[2]d", "locale": "en-GB", ` +
	`"plan": "standard", "credits": 250, "newsletter": true, "tags": ["web", "autumn-campaign"], "source": "signup"}`

// Body returns the n-th event: about 250 bytes of JSON.
func Body(id string, n int) []byte { return fmt.Appendf(nil, eventBody, id, n) }

// Envelope returns the headers that the kit writes with an event.
func Envelope(id string) amqp.Table {
	return amqp.Table{
		"kz-type":           RoutingKey,
		"kz-version":        "1",
		"kz-producer":       Producer,
		"kz-correlation-id": id,
		"kz-occurred-at":    "2026-01-01T12:00:00Z",
	}
}

func publishing(id string, headers amqp.Table, body []byte) amqp.Publishing {
	return amqp.Publishing{
		MessageId:    id,
		ContentType:  "application/json",
		DeliveryMode: amqp.Persistent,
		Timestamp:    time.Now(),
		Headers:      headers,
		Body:         body,
	}
}
