package plugindev

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/kzhost/kzhost/internal/config"
	"github.com/kzhost/kzhost/internal/deadletter"
	"github.com/kzhost/kzhost/internal/message"
)

// Sample completes a message as if the relay had published it to q. With no routing
// key it gets one that reaches a plugin, and its own headers win over the envelope.
func Sample(cfg *config.Config, q config.Queue, m message.Message) *message.Message {
	m.Queue, m.ContentType = q.Name, "application/json"
	m.RoutingKey = cmp.Or(m.RoutingKey, sampleKey(q))
	envelope := message.Envelope(cfg.Producer, m.RoutingKey, m.ID, time.Now())
	version, _ := pluginVersion(q.Handlers(), m.RoutingKey)
	defaults := append([]message.Header{{Name: message.HeaderVersion, Value: strconv.Itoa(version)}}, envelope[:]...)
	if q.MessageID.Source == message.FromHeader {
		defaults = append(defaults, message.Header{Name: q.MessageID.Name, Value: m.ID})
	}
	m.Headers = slices.Clip(m.Headers)
	for _, h := range defaults {
		if !slices.ContainsFunc(m.Headers, func(given message.Header) bool { return given.Name == h.Name }) {
			m.Headers = append(m.Headers, h)
		}
	}
	m.ID = q.MessageID.Of(&m)
	return &m
}

// sampleKey returns a routing key that reaches a plugin of q, and if it can, one that q binds.
func sampleKey(q config.Queue) string {
	var patterns []string
	for _, b := range q.Bind {
		patterns = append(patterns, b.Key)
	}
	patterns = append(patterns, q.Name)
	handlers := q.Handlers()
	for _, t := range handlers {
		patterns = append(patterns, t.Match)
	}
	for _, pattern := range patterns {
		key := strings.NewReplacer("*", "sample", "#", "sample").Replace(pattern)
		if _, reaches := pluginVersion(handlers, key); reaches {
			return key
		}
	}
	return q.Name
}

// pluginVersion returns a version at which a routing key reaches a plugin: its own, if it can.
func pluginVersion(handlers []config.Handler, routingKey string) (version int, reaches bool) {
	versions := []int{message.VersionOf(routingKey)}
	for _, t := range handlers {
		versions = append(versions, cmp.Or(t.Version, versions[0]))
	}
	for _, version := range versions {
		if i := handlerFor(handlers, routingKey, version); i >= 0 && handlers[i].Wasm != nil {
			return version, true
		}
	}
	return versions[0], false
}

// IsExported reports whether some JSON is a line of `dlq export`, and not a body.
func IsExported(line []byte) bool {
	return gjson.GetBytes(line, "format").Str == deadletter.RecordFormat
}

// Exported returns the message that q's handler would get if a line of `dlq export` were replayed.
func Exported(q config.Queue, line []byte, attempt int) (*message.Message, error) {
	var record deadletter.Record
	if err := json.Unmarshal(line, &record); err != nil {
		return nil, fmt.Errorf("it is not as `dlq export` writes it: %w", err)
	}
	m, err := record.Message()
	m.Queue, m.Attempt, m.RoutingKey = q.Name, attempt, cmp.Or(m.RoutingKey, q.Name)
	m.ID = q.MessageID.Of(&m)
	return &m, err
}
