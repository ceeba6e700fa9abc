package contract

import (
	"fmt"
	"slices"
	"strings"

	"github.com/kzhost/kzhost/internal/config"
	"github.com/kzhost/kzhost/internal/message"
)

// Surprises returns a finding for each later version of an expected event that would
// reach a queue which is not ready for it. Its handler would read v2 as if it were v1.
func (s *Set) Surprises(expected *Set, q config.Queue, exchanges config.Exchanges) (found Findings) {
	for _, c := range s.sorted() {
		if !expected.hasBefore(c.event) {
			continue
		}
		keys := slices.DeleteFunc(c.routingKeys(), func(key string) bool { return !receives(q, exchanges, key) })
		routed, meant := routing(q.Handlers(), keys, c.version)
		f := Finding{Verdict: Unexpected, File: s.folder.path(c.file)}
		switch route := fmt.Sprintf("a route with version: %d", c.version); {
		case len(keys) == 0 || meant:
			continue
		case !routed && len(q.Routes) > 0:
			f.Problem, f.Next = "the queue receives this version, and no route takes it, so it would be dead-lettered", "add "+route
		case expected.contracts[c.event] == nil:
			f.Problem = "the queue receives this version, and expects only others"
			f.Next = fmt.Sprintf("add %s once the handler reads it, or add %s", expected.folder.path(c.file), route)
		default:
			continue
		}
		found = append(found, f)
	}
	return found
}

// hasBefore reports whether the set has an earlier version of an event.
func (s *Set) hasBefore(e event) bool {
	for other := range s.contracts {
		if other.key == e.key && other.version < e.version {
			return true
		}
	}
	return false
}

// routingKeys returns the keys that the event may be sent under. The version is in a
// header or at the end of the key, and only a file such as a.v2.v2.json says which.
func (c *contract) routingKeys() []string {
	versioned := c.String()
	if c.file != versioned+".json" {
		return []string{versioned}
	}
	return []string{c.key, versioned}
}

// receives reports whether a queue may be sent a routing key. If the file does not
// have its bindings, or they ignore keys, it may.
func receives(q config.Queue, exchanges config.Exchanges, key string) bool {
	return len(q.Bind) == 0 || slices.ContainsFunc(q.Bind, func(b config.Binding) bool {
		ignoresKeys := slices.ContainsFunc(exchanges.Others, func(e config.Exchange) bool {
			return e.Name == b.Exchange && (e.Type == "fanout" || e.Type == "headers")
		})
		return ignoresKeys || b.Key == "" || message.MatchTopic(b.Key, key)
	})
}

// routing reports whether some handler takes a version under one of the keys, and
// whether one that does names that version, in its own setting or in its pattern.
func routing(targets []config.Handler, keys []string, version int) (routed, meant bool) {
	for _, key := range keys {
		if i := slices.IndexFunc(targets, func(t config.Handler) bool { return t.Takes(key, version) }); i >= 0 {
			routed = true
			meant = meant || targets[i].Version == version || strings.HasSuffix(targets[i].Match, fmt.Sprintf(".v%d", version))
		}
	}
	return routed, meant
}
