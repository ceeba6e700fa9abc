package deadletter

import (
	"unicode/utf8"

	"github.com/kzhost/kzhost/internal/message"
)

// contentOf returns the body as text for people to read, or "" if the body is that
// already or decoding gives no text.
func contentOf(m *message.Message) string {
	if !m.Encoded() {
		return ""
	}
	if content, err := m.Content(); err == nil && utf8.Valid(content) {
		return string(content)
	}
	return ""
}
