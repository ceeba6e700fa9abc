package compat

import (
	"fmt"
	"slices"
	"strings"

	"github.com/kzhost/kzhost/internal/config"
	"github.com/kzhost/kzhost/internal/contract"
	"github.com/kzhost/kzhost/internal/message"
)

// surprises returns a finding for each later version of an expected event that would
// reach a queue which is not ready for it. Its handler would read v2 as if it were v1.
func surprises(s, expected *contract.Set, q config.Queue, exchanges config.Exchanges) (found contract.Findings) {
	for _, c := range s.All() {
		if !hasBefore(expected, c.Event) {
			continue
		}
		keys := slices.DeleteFunc(routingKeys(c), func(key string) bool { return !receives(q, exchanges, key) })
		routed, meant := routing(q.Handlers(), keys, c.Version)
		f := contract.Finding{Verdict: contract.Unexpected, File: s.Path(c.File)}
		switch route := fmt.Sprintf("a route with version: %d", c.Version); {
		case len(keys) == 0 || meant:
			continue
		case !routed && len(q.Routes) > 0:
			f.Problem, f.Next = "the queue receives this version, and no route takes it, so it would be dead-lettered", "add "+route
		case expected.Exactly(c.Event) == nil:
			f.Problem = "the queue receives this version, and expects only others"
			f.Next = fmt.Sprintf("add %s once the handler reads it, or add %s", expected.Path(c.File), route)
		default:
			continue
		}
		found = append(found, f)
	}
	return found
}

// hasBefore reports whether the set has an earlier version of an event.
func hasBefore(s *contract.Set, e contract.Event) bool {
	for _, other := range s.All() {
		if other.Key == e.Key && other.Version < e.Version {
			return true
		}
	}
	return false
}

// routingKeys returns the keys that the event may be sent under. The version is in a
// header or at the end of the key, and only a file such as a.v2.v2.json says which.
func routingKeys(c *contract.Contract) []string {
	versioned := c.String()
	if c.File != versioned+".json" {
		return []string{versioned}
	}
	return []string{c.Key, versioned}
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
func routing(handlers []config.Handler, keys []string, version int) (routed, meant bool) {
	for _, key := range keys {
		if i := slices.IndexFunc(handlers, func(t config.Handler) bool { return t.Takes(key, version) }); i >= 0 {
			routed = true
			meant = meant || handlers[i].Version == version || strings.HasSuffix(handlers[i].Match, fmt.Sprintf(".v%d", version))
		}
	}
	return routed, meant
}
