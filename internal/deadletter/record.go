package deadletter

import (
	"encoding/base64"
	"fmt"
	"strconv"
	"time"
	"unicode/utf8"

	"github.com/kzhost/kzhost/internal/broker"
	"github.com/kzhost/kzhost/internal/message"
)

// RecordFormat tells a Record from any other JSON. Exports outlive an upgrade, so
// a record's fields can be added to but not changed.
const RecordFormat = "kzhost.dead-letter.v1"

const base64Encoding = "base64"

// Record is a whole dead letter, in a form that JSON can hold.
type Record struct {
	Format string `json:"format"`
	Queue  string `json:"queue"`
	Letter
	Properties   map[string]Value `json:"properties,omitempty"` // those that are set, by their names in AMQP
	Headers      map[string]Value `json:"headers,omitempty"`
	Body         string           `json:"body"`
	BodyEncoding string           `json:"bodyEncoding,omitempty"` // "base64" if the body is not UTF-8
	Content      string           `json:"content,omitempty"`      // the body decoded, if it is compressed or otherwise encoded text
}

// Value is a header or a property, with its type.
type Value struct {
	Type     string           `json:"type"`
	Value    string           `json:"value"`              // as a handler sees it
	Encoding string           `json:"encoding,omitempty"` // "base64" if the value is not UTF-8
	Items    []Value          `json:"items,omitempty"`    // of an array
	Fields   map[string]Value `json:"fields,omitempty"`   // of a table
}

// Record returns the letter with its content.
func (t *Taken) Record(queue string) Record {
	p := t.unmoved()
	r := Record{Format: RecordFormat, Queue: queue, Letter: t.Letter, Properties: map[string]Value{}, Headers: valuesOf(p.Headers)}
	r.Body, r.BodyEncoding = encode(string(p.Body))
	r.Content = contentOf(&t.Message)
	for name, text := range map[string]string{
		"message-id": p.MessageId, "correlation-id": p.CorrelationId, "content-type": p.ContentType,
		"content-encoding": p.ContentEncoding, "reply-to": p.ReplyTo, "type": p.Type, "app-id": p.AppId,
	} {
		if text != "" {
			r.Properties[name] = valueOf(text)
		}
	}
	if p.HasPriority || p.Priority > 0 {
		r.Properties["priority"] = valueOf(p.Priority)
	}
	if !p.Timestamp.IsZero() {
		r.Properties["timestamp"] = valueOf(p.Timestamp)
	}
	return r
}

func valuesOf(table broker.Table) map[string]Value {
	values := make(map[string]Value, len(table))
	for name, value := range table {
		values[name] = valueOf(value)
	}
	return values
}

func valueOf(value any) Value {
	var v Value
	v.Value, v.Encoding = encode(broker.Text(value))
	switch value := value.(type) {
	case nil:
		v.Type = "null"
	case string, bool, int8, int16, int32, int64, uint8, uint16, uint32, float32, float64:
		v.Type = fmt.Sprintf("%T", value)
	case []byte:
		v.Type = "bytes"
	case time.Time:
		v.Type = "timestamp"
	case broker.Table:
		v.Type, v.Fields = "table", valuesOf(value)
	case []any:
		v.Type = "array"
		for _, item := range value {
			v.Items = append(v.Items, valueOf(item))
		}
	default:
		v.Type = "decimal" // the one type that AMQP has left
	}
	return v
}

func encode(raw string) (text, encoding string) {
	if utf8.ValidString(raw) {
		return raw, ""
	}
	return base64.StdEncoding.EncodeToString([]byte(raw)), base64Encoding
}

// Message returns what a handler would be given if the letter were replayed, but for
// its queue and attempt, and with the id property as its id.
func (r Record) Message() (m message.Message, err error) {
	decode := func(what string, v Value) string {
		if v.Encoding != base64Encoding {
			return v.Value
		}
		raw, bad := base64.StdEncoding.DecodeString(v.Value)
		if bad != nil {
			err = fmt.Errorf("its %s is not base64", what)
		}
		return string(raw)
	}
	property := func(name string) string { return decode(name, r.Properties[name]) }
	m = message.Message{
		ID: property("message-id"), RoutingKey: r.RoutingKey,
		ContentType: property("content-type"), ContentEncoding: property("content-encoding"),
		Body: []byte(decode("body", Value{Value: r.Body, Encoding: r.BodyEncoding})),
	}
	priority, _ := strconv.ParseUint(property("priority"), 10, 8) // 0 if it is absent
	timestamp, _ := time.Parse(time.RFC3339, property("timestamp"))
	m.Properties = message.Properties{
		CorrelationID: property("correlation-id"), ReplyTo: property("reply-to"), Type: property("type"),
		AppID: property("app-id"), Priority: uint8(priority), Timestamp: timestamp,
	}
	for name, v := range r.Headers {
		if !IsFailureHeader(name) && !IsNote(name) {
			m.Headers = append(m.Headers, message.Header{Name: name, Value: decode("header "+name, v)})
		}
	}
	return m, err
}
