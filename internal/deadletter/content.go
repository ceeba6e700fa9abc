package deadletter

import (
	"unicode/utf8"

	"github.com/kzhost/kzhost/internal/message"
)

// maxContent keeps a small letter from making a huge line of an export, which `plugin invoke` could not read back.
const maxContent = 1 << 20

// contentOf returns the body as text for people to read, or "" if the body is that
// already or decoding gives no such text.
func contentOf(m *message.Message) string {
	if !m.Encoded() {
		return ""
	}
	if content, err := m.Content(); err == nil && len(content) <= maxContent && utf8.Valid(content) {
		return string(content)
	}
	return ""
}
