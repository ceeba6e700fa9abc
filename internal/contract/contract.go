// Package contract holds the JSON Schemas of events, and checks a body against
// its schema. It reads nothing but the folder that it is given, and its errors quote
// no value from a body. Package compat compares one schema with another.
package contract

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/kzhost/kzhost/internal/config"
	"github.com/kzhost/kzhost/internal/contract/internal/inspect"
	"github.com/kzhost/kzhost/internal/message"
)

type schema = jsonschema.Schema

// Set is the contracts of one folder. It is immutable and safe for concurrent use.
type Set struct {
	folder    *folder
	contracts map[Event]*Contract
}

// Contract is the schema of one event at one version.
type Contract struct {
	Event
	File     string // its name in the folder
	Schema   *schema
	checkers sync.Pool
}

// Load reads a folder of schemas. With no folder, the set checks nothing.
// Its error is a Findings, with every problem of the folder.
func Load(settings config.Contracts) (*Set, error) {
	s := &Set{folder: &folder{}, contracts: map[Event]*Contract{}}
	if settings.Dir == "" {
		return s, nil
	}
	var found Findings
	if s.folder, found = readFolder(settings.Dir); len(found) > 0 {
		return nil, found
	}
	compiler := newCompiler(s.folder, settings.IgnoreFormats)
	var unnamed []string
	for _, file := range slices.Sorted(maps.Keys(s.folder.documents)) {
		e, named := eventOf(file)
		if !named {
			unnamed = append(unnamed, file)
			continue
		}
		root, problem := compiler.compile(file)
		switch twin := s.contracts[e]; {
		case problem != nil:
			found = append(found, *problem)
		case twin != nil:
			found = append(found, s.folder.invalid(file, "is for the same event and version as "+twin.File, "keep one of the two"))
		default:
			s.contracts[e] = &Contract{Event: e, File: file, Schema: root}
		}
	}
	if len(found) > 0 { // a schema that did not compile may use any of the other files
		return nil, found.tidy()
	}
	for _, file := range unnamed {
		if !compiler.used[file] {
			found = append(found, s.folder.misnamed(file))
		}
	}
	if len(found) > 0 {
		return nil, found
	}
	return s, nil
}

// Len returns the number of contracts.
func (s *Set) Len() int { return len(s.contracts) }

// Check returns an error, which names the path and the rule, if the body breaks
// the event's contract. An event without one passes, as all do in a nil set.
func (s *Set) Check(routingKey string, version int, body []byte) error {
	return s.checkAs(Event{routingKey, version}, &message.Message{Body: body})
}

// Path returns the path of a file in the set's folder.
func (s *Set) Path(file string) string { return s.folder.path(file) }

// Exactly returns the contract whose file is named for an event, or nil.
func (s *Set) Exactly(e Event) *Contract { return s.contracts[e] }

// Find returns the contract that an event is checked against, or nil. It falls back on the
// version that the key itself ends in.
func (s *Set) Find(e Event) *Contract {
	if c := s.contracts[e]; c != nil {
		return c
	}
	if inKey, ok := cutVersion(e.Key); ok {
		return s.contracts[inKey]
	}
	return nil
}

// All returns every contract, by the name of its file.
func (s *Set) All() []*Contract {
	return slices.SortedFunc(maps.Values(s.contracts), func(a, b *Contract) int { return strings.Compare(a.File, b.File) })
}

// Check returns the first rule that a body breaks.
func (c *Contract) Check(body []byte) error {
	k, ok := c.checkers.Get().(*checker)
	if !ok {
		k = newChecker(c.Schema)
	}
	defer c.checkers.Put(k)
	value, err := k.decoder.decode(body)
	if err != nil {
		return fmt.Errorf("the body %w", err)
	}
	err = k.validate(value, k.decoder.values, len(body))
	if failure, ok := errors.AsType[*jsonschema.ValidationError](err); ok {
		return errors.New(inspect.FirstViolation(failure).String())
	}
	return err
}

// CheckMessage is Check for a delivery, whose body may be compressed or in another
// charset. It decodes the body only if there is a contract for it.
func (s *Set) CheckMessage(m *message.Message) error {
	return s.checkAs(Event{m.RoutingKey, m.Version()}, m)
}

func (s *Set) checkAs(e Event, m *message.Message) error {
	if s == nil || len(s.contracts) == 0 {
		return nil
	}
	c := s.Find(e)
	if c == nil {
		return nil
	}
	content, err := m.Content()
	if err == nil {
		err = c.Check(content)
	}
	if err != nil {
		return fmt.Errorf("breaks the contract %s: %w", c.File, err)
	}
	return nil
}
