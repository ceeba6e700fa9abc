package webhook

import (
	"cmp"
	"encoding/json"
	"mime"
	"slices"
	"strings"

	"github.com/kzhost/kzhost/internal/message"
)

const jsonType = "application/json"

// jsonAliases are what messaging libraries call JSON, and web frameworks do not. Other types
// that end in +json stay, since servers tell them apart: CloudEvents and JSON:API do.
var jsonAliases = []string{"application/vnd.masstransit+json", "application/x-json", "text/json", "text/x-json"}

// describeBody adds Content-Type and Content-Encoding, by which a receiver chooses its parser. They
// must match the body and use names that servers know. A server answers 400 or 415 to a label that
// does not fit. Worse, Express gives its handler an empty body for a type that it has no parser
// for, and that handler's 2xx would lose the message.
func (h *head) describeBody(m *message.Message, withType bool) {
	f := m.Format()
	f.Charset = cmp.Or(m.TypeCharset(), f.Charset)
	otherCharset := f.Charset != "" && f.Charset != message.UTF8
	// A body that is already plain JSON is sent as that, even if the publisher labelled it as
	// compressed or in another charset. message.Content reads it the same way.
	if (f.Compressions != nil || otherCharset) && m.MayBeJSON() && message.IsJSON(m.Body) {
		f.Compressions, f.Unknown = nil, true // so the label is passed on as a property
		if otherCharset {
			f.Charset = message.UTF8
		}
	}
	if withType {
		h.addContentType(m, f.Charset)
	}
	h.addContentEncoding(m, f)
}

func (h *head) addContentType(m *message.Message, charset string) {
	contentType := typeOf(m, charset)
	if contentType != m.ContentType {
		h.addProperty("content-type", m.ContentType)
	}
	if contentType == "" {
		return
	}
	if charset == "" && message.HasUTF16Mark(m.Body) && message.NamesJSON(contentType) {
		charset = message.UTF16
	}
	*h = appendValue(append(*h, "Content-Type: "...), contentType)
	if charset != "" && m.TypeCharset() == "" {
		*h = appendValue(append(*h, "; charset="...), charset)
	}
	*h = append(*h, "\r\n"...)
}

// typeOf returns the message's content type, or one that a server knows in its place.
func typeOf(m *message.Message, charset string) string {
	if !m.HasType() {
		if len(m.Body) == 0 {
			return "" // some servers take an empty body only if it has no type
		}
		if content, err := m.Content(); err != nil || !json.Valid(content) {
			return "application/octet-stream"
		}
		return jsonType
	}
	name, rest, _ := strings.Cut(m.ContentType, ";")
	alias := slices.ContainsFunc(jsonAliases, func(a string) bool { return strings.EqualFold(a, strings.TrimSpace(name)) })
	if !alias && (rest == "" || strings.EqualFold(strings.TrimSpace(rest), "charset=utf-8")) {
		return m.ContentType // the usual ones are worth no parsing
	}
	name, parameters, err := mime.ParseMediaType(m.ContentType)
	// JSON parsers refuse "utf8" and "us-ascii".
	misspelt := m.TypeCharset() != "" && m.MayBeJSON() && !strings.EqualFold(parameters["charset"], charset)
	if err != nil || !alias && !misspelt {
		return m.ContentType
	}
	if alias {
		name = jsonType
	}
	if misspelt {
		parameters["charset"] = charset
	}
	return mime.FormatMediaType(name, parameters)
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
