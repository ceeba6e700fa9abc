package webhook

import (
	"bytes"
	"cmp"
	"encoding/json"
	"strings"
	"unicode/utf8"

	"github.com/tidwall/gjson"
	"golang.org/x/net/html"
)

// causeOf returns what the body of a failure says went wrong, or "". Dead letters are grouped
// and replayed by their reason, so without this all causes of one status would be one.
//
// It goes by the body and not by its type, since Express calls any string text/html.
func causeOf(body []byte) string {
	body = bytes.TrimSpace(bytes.TrimPrefix(body, []byte("\ufeff")))
	var compact bytes.Buffer
	switch {
	case json.Compact(&compact, body) == nil:
		return causeInJSON(gjson.ParseBytes(compact.Bytes()))
	case bytes.HasPrefix(body, []byte("<")):
		return causeInPage(body)
	}
	if line := firstLine(string(body)); utf8.ValidString(line) {
		return line
	}
	return ""
}

func firstLine(text string) string {
	line, _, _ := strings.Cut(strings.TrimSpace(text), "\n")
	return strings.TrimSpace(line)
}

// causeInJSON knows RFC 9457, and what the common frameworks answer. Any other JSON stands for itself.
func causeInJSON(answer gjson.Result) string {
	var parts []string
	if code := answer.Get("code"); code.Type == gjson.String && code.Str != "" || code.Type == gjson.Number {
		parts = append(parts, "["+code.String()+"]")
	}
	if id := answer.Get("requestId").Str; id != "" {
		parts = append(parts, "(requestId "+id+")")
	}
	// The message goes last, as the part that may be long enough to be clipped.
	if cause := strings.TrimSpace(strings.Join(append(parts, messageIn(answer, 0)), " ")); cause != "" {
		return cause
	}
	if answer.Raw == "{}" || answer.Raw == "[]" || answer.Type == gjson.Null {
		return ""
	}
	return answer.Raw
}

// messageKeys are where frameworks put an error's text, the more exact ones first: NestJS and
// Fastify have the status's name in "error", and ASP.NET a stock sentence in "title".
var messageKeys = [...]string{"detail", "message", "Message", "msg", "error_description", "errors", "error", "reason", "title"}

// messageIn returns a string itself, and of a list or an object the first message that it holds.
func messageIn(value gjson.Result, depth int) string {
	const maxDepth = 4 // enough for {"error": {"errors": [{"message": "..."}]}}
	switch {
	case depth > maxDepth:
		return ""
	case value.IsArray():
		return messageIn(value.Get("0"), depth+1)
	case !value.IsObject():
		return value.Str
	}
	for _, key := range messageKeys {
		member := value.Get(key)
		if text := messageIn(member, depth+1); text != "" {
			return text
		}
		if key == "errors" && member.IsObject() && member.Raw != "{}" { // complaints by the names of fields
			return member.Raw
		}
	}
	return ""
}

// causeInPage returns the first line of a page's stack trace, or else its title, or else its first text.
func causeInPage(page []byte) string {
	var title, first, within string
	for tokens := html.NewTokenizer(bytes.NewReader(page)); ; {
		switch tokens.Next() {
		case html.ErrorToken:
			return cmp.Or(title, first)
		case html.StartTagToken:
			name, _ := tokens.TagName()
			within = string(name)
		case html.TextToken:
			switch line := firstLine(string(tokens.Text())); {
			case line == "" || within == "style" || within == "script":
			case within == "pre":
				return line
			case within == "title":
				title = cmp.Or(title, line)
			default:
				first = cmp.Or(first, line)
			}
		default:
			within = ""
		}
	}
}

// tlsComplaints are the causes with which nginx and Go's server answer 400 to every request, for
// a fault in TLS. That status would dead-letter the whole queue, though no message was looked at.
var tlsComplaints = map[string]string{
	"400 No required SSL certificate was sent":          "the server wants a client certificate",
	"400 The SSL certificate error":                     "the server refused the client certificate",
	"400 The plain HTTP request was sent to HTTPS port": "the server wants https",
	"Client sent an HTTP request to an HTTPS server.":   "the server wants https",
}
