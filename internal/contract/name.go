package contract

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/kzhost/kzhost/internal/message"
)

// Event is what a contract is for: a routing key at one version.
type Event struct {
	Key     string
	Version int
}

// String returns the name of the event's file, less its extension.
func (e Event) String() string { return fmt.Sprintf("%s.v%d", e.Key, e.Version) }

// cutVersion splits a name that ends in ".v<n>".
func cutVersion(name string) (Event, bool) {
	version := message.VersionOf(name)
	rest, numbered := strings.CutSuffix(name, strconv.Itoa(version))
	key, versioned := strings.CutSuffix(rest, ".v")
	return Event{key, version}, numbered && versioned && key != ""
}

// eventOf returns the event that a file is named for. The key "a.v2" at
// version 2 is one event with "a" at version 2, so a.v2.v2.json is a.v2.json.
func eventOf(file string) (Event, bool) {
	name, isJSON := strings.CutSuffix(file, ".json")
	e, versioned := cutVersion(name)
	if inKey, ok := cutVersion(e.Key); ok && inKey.Version == e.Version {
		e = inKey
	}
	// A pattern, or "Copy of …", would be a contract for a key that nobody sends.
	return e, isJSON && versioned && !strings.ContainsAny(name, "/*# ")
}
