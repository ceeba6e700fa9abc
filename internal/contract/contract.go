// Package contract holds the JSON Schemas of events: it checks a body against
// its schema, and one schema against another. It reads nothing but the folder
// that it is given, and its errors quote no value from a body.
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
	"github.com/kzhost/kzhost/internal/message"
)

// Set is the contracts of one folder. It is immutable and safe for concurrent use.
type Set struct {
	folder    *folder
	contracts map[event]*contract
}

// contract is the schema of one event at one version.
type contract struct {
	event
	file     string // its name in the folder
	schema   *schema
	checkers sync.Pool
}

// Load reads a folder of schemas. With no folder, the set checks nothing.
// Its error is a Findings, with every problem of the folder.
func Load(settings config.Contracts) (*Set, error) {
	s := &Set{folder: &folder{}, contracts: map[event]*contract{}}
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
			found = append(found, s.folder.invalid(file, "is for the same event and version as "+twin.file, "keep one of the two"))
		default:
			s.contracts[e] = &contract{event: e, file: file, schema: root}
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
	return s.checkAs(event{routingKey, version}, &message.Message{Body: body})
}

// find falls back on the version that a key itself ends in.
func (s *Set) find(e event) *contract {
	if c := s.contracts[e]; c != nil {
		return c
	}
	if inKey, ok := cutVersion(e.key); ok {
		return s.contracts[inKey]
	}
	return nil
}

func (s *Set) sorted() []*contract {
	return slices.SortedFunc(maps.Values(s.contracts), func(a, b *contract) int { return strings.Compare(a.file, b.file) })
}

func (c *contract) check(body []byte) error {
	k, ok := c.checkers.Get().(*checker)
	if !ok {
		k = newChecker(c.schema)
	}
	defer c.checkers.Put(k)
	value, err := k.decoder.decode(body)
	if err != nil {
		return fmt.Errorf("the body %w", err)
	}
	err = k.validate(value, k.decoder.values, len(body))
	if failure, ok := errors.AsType[*jsonschema.ValidationError](err); ok {
		return errors.New(firstViolation(failure).String())
	}
	return err
}
