package admin

import (
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/kzhost/kzhost/internal/errkind"
	"github.com/kzhost/kzhost/internal/ops"
)

// query reads a request's parameters, and gathers all that is wrong with them.
type query struct {
	values url.Values
	faults []errkind.InvalidError
}

func parseQuery(raw string, known []string) query {
	values, err := url.ParseQuery(raw)
	q := query{values: values}
	if err != nil {
		q.refuse("query", "invalid", "is malformed; percent-encode each value")
	}
	for _, name := range slices.Sorted(maps.Keys(values)) {
		switch {
		case !slices.Contains(known, name):
			q.refuse(name, "unknown", "is not a parameter of this path, which takes: ["+strings.Join(known, ", ")+"]")
		case len(values[name]) > 1:
			q.refuse(name, "invalid", "is given more than once")
		case values.Get(name) == "": // most likely a script's variable that is not set
			q.refuse(name, "invalid", "is empty; give it a value, or leave it out")
		}
	}
	return q
}

func (q *query) refuse(field, code, message string) {
	q.faults = append(q.faults, errkind.InvalidError{Field: field, Code: code, Message: message})
}

func (q *query) err() error {
	if len(q.faults) == 0 {
		return nil
	}
	return invalid(q.faults...)
}

func (q *query) text(name string) string { return q.values.Get(name) }

func (q *query) required(name string) string {
	if !q.values.Has(name) {
		q.refuse(name, "required", "is required")
	}
	return q.text(name)
}

func (q *query) flag(name string) bool {
	if text := q.text(name); text != "" && text != "true" && text != "false" {
		q.refuse(name, "invalid", "must be true or false")
	}
	return q.text(name) == "true"
}

// number returns a whole number from 1 to most, or otherwise if it is not given.
func (q *query) number(name string, otherwise, most int) int {
	if !q.values.Has(name) {
		return otherwise
	}
	n, err := strconv.Atoi(q.text(name))
	if err != nil || n < 1 || n > most {
		q.refuse(name, "invalid", fmt.Sprintf("must be a whole number from 1 to %d", most))
	}
	return n
}

func (q *query) time(name string) time.Time {
	return parsed(q, name, func(text string) (time.Time, error) { return ops.ParseTime(text, time.Now()) })
}

// parsed returns what parse makes of a parameter, or the zero value if it is not given.
func parsed[T any](q *query, name string, parse func(string) (T, error)) (value T) {
	if !q.values.Has(name) {
		return value
	}
	value, err := parse(q.text(name))
	if err != nil {
		q.refuse(name, "invalid", err.Error())
	}
	return value
}
