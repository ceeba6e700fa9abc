package topology

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/kzhost/kzhost/internal/broker"
)

var (
	inequivalent = regexp.MustCompile(`inequivalent arg '([^']+)' .*: received (.*) but current is (.*)$`)
	typedValue   = regexp.MustCompile(`^the value ('.*') of type '(\w+)'$`)
)

// absent is the broker's word for an argument that is not set.
const absent = "none"

// Mismatch is an argument or property that the broker has otherwise than the file.
// Each value is in single quotes, or is "none".
type Mismatch struct {
	Name   string `json:"name"`
	Broker string `json:"broker"`
	File   string `json:"file"`

	brokerType string // the AMQP type, where it is not that of the file's value
}

func (m Mismatch) String() string {
	return fmt.Sprintf("%s %s, but this file needs %s", m.Name, m.Broker, m.File)
}

// mismatchIn reads the one mismatch that the broker names when it refuses a declaration.
func mismatchIn(err error) (Mismatch, bool) {
	refused, ok := errors.AsType[*broker.RefusedError](err)
	if !ok || !strings.Contains(refused.Reason, "inequivalent arg") {
		return Mismatch{}, false
	}
	match := inequivalent.FindStringSubmatch(refused.Reason)
	if match == nil { // the broker cuts its reason at 255 bytes
		return Mismatch{Name: "arguments", Broker: "of its own", File: "others"}, true
	}
	m := Mismatch{Name: match[1], File: typedValue.ReplaceAllString(match[2], "$1"), Broker: match[3]}
	if typed := typedValue.FindStringSubmatch(m.Broker); typed != nil {
		m.Broker, m.brokerType = typed[1], typed[2]
	}
	return m, true
}

// IsMismatch reports whether the broker refused a declaration because the thing exists with other settings.
func IsMismatch(err error) bool {
	_, differs := mismatchIn(err)
	return differs
}

// brokerValue returns the broker's value as an argument, given the one that it refused.
func (m Mismatch) brokerValue(refused any) any {
	text := strings.TrimSuffix(strings.TrimPrefix(m.Broker, "'"), "'")
	_, refusedText := refused.(string)
	switch number, notNumber := strconv.ParseInt(text, 10, 64); {
	case m.Broker == absent:
		return nil
	case m.brokerType == "longstr", m.brokerType == "" && refusedText:
		return text
	case notNumber == nil:
		return number
	case text == "true", text == "false":
		return text == "true"
	}
	return text
}

// CompareQueue returns how an existing queue differs from q, and the arguments that it
// has. The broker names one mismatch at a time, so each is adopted and it is asked again.
func CompareQueue(conn *broker.Conn, q Queue) (mismatches []Mismatch, actual broker.Table, err error) {
	actual = maps.Clone(q.Arguments)
	for {
		err := conn.DeclareQueue(q.Name, actual)
		m, differs := mismatchIn(err)
		if !differs {
			return mismatches, actual, err
		}
		if slices.ContainsFunc(mismatches, func(seen Mismatch) bool { return seen.Name == m.Name }) {
			return mismatches, nil, nil
		}
		if mismatches = append(mismatches, m); !strings.HasPrefix(m.Name, "x-") {
			return mismatches, nil, nil // such as durable, behind which the arguments stay unknown
		}
		actual = overlay(actual, map[string]any{m.Name: m.brokerValue(actual[m.Name])})
	}
}

// explain restates the broker's refusal of a declaration in the terms of the file.
func explain(err error, origin, what, name string) error {
	if broker.IsForbidden(err) {
		return fmt.Errorf("%s: declare %s %q: %w; `kzhost topology export` gives the permissions needed, and broker.declare: false needs fewer", origin, what, name, err)
	}
	if _, refused := errors.AsType[*broker.RefusedError](err); refused {
		return fmt.Errorf("%s: declare %s %q: %w", origin, what, name, err)
	}
	return err
}

const exchangeRemedy = "give it another name or its own type in the file, or delete it from the broker"

func (e Exchange) explain(err error) error {
	if m, differs := mismatchIn(err); differs {
		return fmt.Errorf("%s: exchange %q exists with %s; %s", e.Origin, e.Name, m, exchangeRemedy)
	}
	return explain(err, e.Origin, "exchange", e.Name)
}

func (q Queue) explain(err error) error {
	if m, differs := mismatchIn(err); differs {
		return fmt.Errorf("%s: queue %q exists with %s; %s", q.Origin, q.Name, m, q.remedy(m))
	}
	return explain(err, q.Origin, "queue", q.Name)
}

// remedy is the next step for a queue that differs in m, and perhaps in more.
func (q Queue) remedy(m Mismatch) string {
	setting := "set it under arguments"
	switch {
	case q.Entry == "":
		return "delete it from the broker once it is empty"
	case q.Entry != q.Name && m.Name != ArgType:
		setting = "leave it to its owner with dead-letter.declare: false"
	case !strings.HasPrefix(m.Name, "x-"):
		setting = "leave it to its owner with declare: false"
	case q.Entry != q.Name:
		setting = "set dead-letter.type"
	case m.Name == ArgType:
		setting = "set type"
	case m.Broker == absent:
		setting = "set it to null under arguments"
	case m.Name == ArgDeadLetterExchange && m.File != absent && m.Broker != quoted(""):
		setting = "set exchanges.dead-letter to " + m.Broker
	}
	return fmt.Sprintf("to keep the queue as it is, %s; to change it and keep its messages, run `%s`", setting, q.MigrateCommand())
}

// MigrateCommand returns the command that migrates the queue.
func (q Queue) MigrateCommand() string {
	return "kzhost topology migrate " + q.Entry
}
