package webhook

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/kzhost/kzhost/internal/message"
)

// addContentType says what the body is. A receiver chooses its parser by this, and with
// none Express gives its handler no body, whose 2xx would then lose the message.
func (h *head) addContentType(m *message.Message, f message.Format) {
	mediaType, charset := m.ContentType, f.Charset
	if !m.HasType() {
		h.addProperty("content-type", m.ContentType)
		if len(m.Body) == 0 {
			return // some servers take an empty body only if it has no type
		}
		if content, err := m.Content(); err != nil || !json.Valid(content) {
			h.addRaw("Content-Type", "application/octet-stream")
			return
		}
		mediaType = "application/json"
	}
	if charset == "" && message.HasUTF16Mark(m.Body) && m.MayBeJSON() {
		charset = "utf-16"
	}
	*h = appendValue(append(*h, "Content-Type: "...), mediaType)
	if charset != "" && m.TypeCharset() == "" {
		*h = appendValue(append(*h, "; charset="...), charset)
	}
	*h = append(*h, "\r\n"...)
}

// addContentEncoding names only HTTP's own content codings there, since a server answers 415
// to any other word. What HTTP cannot say is passed on as the publisher wrote it.
func (h *head) addContentEncoding(m *message.Message, f message.Format) {
	foreign := slices.Contains(f.Compressions, message.Bzip2) || slices.Contains(f.Compressions, message.Zip)
	if !foreign {
		h.add("Content-Encoding", strings.Join(f.Compressions, ", "))
	}
	if foreign || f.Unknown {
		h.addProperty("content-encoding", m.ContentEncoding)
	}
}
