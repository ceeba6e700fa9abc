package webhook

import (
	"go.opentelemetry.io/otel/propagation"
	"golang.org/x/net/http/httpguts"

	"github.com/kzhost/kzhost/internal/message"
)

// head is a request's header block as it goes on the wire. A publisher's bytes
// enter it only percent-encoded, so they cannot end a line or start another.
type head []byte

// add appends a header of ours, unless its value is empty.
func (h *head) add(name, value string) {
	if value != "" {
		*h = append(append(*h, name...), ": "...)
		*h = append(appendValue(*h, value), "\r\n"...)
	}
}

// addProperty appends an AMQP property, unless it is not set.
func (h *head) addProperty(name, value string) {
	if value != "" {
		*h = append(*h, message.PropertyPrefix...)
		h.add(name, value)
	}
}

// addForeign appends a publisher's own header, under a name that no other has.
func (h *head) addForeign(header message.Header) {
	*h = append(*h, "kz-header-"...)
	*h = append(appendEscaped(*h, header.Name, plainInName), ": "...)
	*h = append(appendValue(*h, header.Value), "\r\n"...)
}

// addAttribute appends a CloudEvents header, encoded as that standard says, unless its value is empty.
func (h *head) addAttribute(name, value string) {
	if value != "" {
		*h = append(append(*h, name...), ": "...)
		*h = append(appendEscaped(*h, value, plainInAttribute), "\r\n"...)
	}
}

// addRaw appends a header whose value is known to be printable ASCII.
func (h *head) addRaw(name, value string) {
	*h = append(append(*h, name...), ": "...)
	*h = append(append(*h, value...), "\r\n"...)
}

// carrier lets the propagator, which validates what it writes, add to a head.
type carrier struct {
	propagation.MapCarrier // empty: Inject reads nothing
	head                   *head
}

func (c carrier) Set(name, value string) { c.head.addRaw(name, value) }

// appendValue encodes "%" too, so that two ids never share an Idempotency-Key.
func appendValue(b []byte, value string) []byte {
	for i := range len(value) {
		c := value[i]
		innerSpace := c == ' ' && 0 < i && i < len(value)-1 // a receiver trims the outer ones
		b = appendByte(b, c, innerSpace || (visible(c) && c != '%'))
	}
	return b
}

func appendEscaped(b []byte, s string, plain func(byte) bool) []byte {
	for i := range len(s) {
		b = appendByte(b, s[i], plain(s[i]))
	}
	return b
}

func appendByte(b []byte, c byte, plain bool) []byte {
	const hex = "0123456789ABCDEF"
	if plain {
		return append(b, c)
	}
	return append(b, '%', hex[c>>4], hex[c&0xf])
}

func visible(c byte) bool { return '!' <= c && c <= '~' }

func plainInAttribute(c byte) bool { return visible(c) && c != '%' && c != '"' }

func plainInName(c byte) bool { return c != '%' && httpguts.IsTokenRune(rune(c)) }
