// Package message holds the words that every other package shares: a Message,
// its envelope, the Handler that is called with it and the Outcome of that call.
// It imports nothing of ours.
package message

// MaxBody is the largest body that kzhost publishes: RabbitMQ 4's default limit.
const MaxBody = 16 << 20

// Message is one delivery as a handler sees it. Any field but Queue and Attempt
// may be empty or hold arbitrary bytes, since any publisher may have written it.
type Message struct {
	ID              string
	Queue           string
	RoutingKey      string // the key that it was first published with
	ContentType     string
	ContentEncoding string
	Attempt         int // from 1
	Headers         []Header
	Properties      Properties
	Body            []byte // as it was published; Content decodes it

	decoding *decoding
}

// Header is an AMQP header as text. Strings and byte arrays are unchanged, a
// time is RFC 3339, a decimal has all its places, and any other value is JSON.
type Header struct {
	Name, Value string
}

// Header returns the value of the named header, or "" if there is none.
func (m *Message) Header(name string) string {
	for _, h := range m.Headers {
		if h.Name == name {
			return h.Value
		}
	}
	return ""
}
