package config

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"strconv"
	"strings"

	"github.com/kzhost/kzhost/internal/message"
)

// The types of queue.
const (
	Quorum  = "quorum"
	Classic = "classic"
)

// Arguments holds AMQP arguments: each a string, a bool, an int64 or a float64.
// A nil value removes the argument.
type Arguments map[string]any

// Binding routes an exchange's messages to a queue.
type Binding struct {
	Exchange, Key string
	Arguments     Arguments // what a headers exchange matches
}

// DeadLetter says where a queue's dead letters go.
type DeadLetter struct {
	Queue, Exchange, Key string
	Type                 string
	Declare              bool // the DLQ and its binding
}

type bindingEntry struct {
	Key       setting[bindingKey]   `key:"key" shorthand:"true"`
	Exchange  setting[name]         `key:"exchange"`
	Arguments pairs[name, argument] `key:"arguments"`
}

type deadLetterSection struct {
	Queue    setting[queueName] `key:"queue"`
	Exchange setting[name]      `key:"exchange"`
	Key      setting[name]      `key:"key"`
	Type     setting[queueType] `key:"type"`
	Declare  setting[boolean]   `key:"declare" default:"true"`

	off bool
}

func (s *deadLetterSection) turnOff() { s.off = true }

// The queues that kzhost derives from a queue's name.
const (
	deadLetterSuffix  = ".dlq"
	waitInfix         = ".wait."
	longestWaitSuffix = waitInfix + "15m"
)

func (q *queueEntry) deadLetter(exchange string) *DeadLetter {
	s := q.DeadLetter.value
	if s.off {
		return nil
	}
	queue := cmp.Or(string(s.Queue.value), string(q.Name.value)+deadLetterSuffix)
	return &DeadLetter{
		Queue:    queue,
		Exchange: cmp.Or(string(s.Exchange.value), exchange),
		Key:      cmp.Or(string(s.Key.value), string(q.Name.value)+deadLetterSuffix),
		Type:     string(cmp.Or(s.Type.value, q.Type.value)),
		Declare:  !q.DeadLetter.given || bool(s.Declare.value),
	}
}

func arguments(written pairs[name, argument]) Arguments {
	if len(written.value) == 0 {
		return nil
	}
	resolved := Arguments{}
	for key, a := range written.value {
		resolved[string(key)] = a.value
	}
	return resolved
}

func (q *queueEntry) checkTopology(exchanges exchangesSection, p *problems) {
	if q.DeadLetter.value.off && q.handled() {
		p.addf(q.DeadLetter.at, "can be false only for a queue with no handler: a message that fails needs somewhere to go")
	}
	for _, key := range [...]name{"x-max-length", "x-max-length-bytes", "x-message-ttl", "x-expires", "x-max-priority", "x-delivery-limit"} {
		value := q.Arguments.value[key].value
		if _, whole := value.(int64); value != nil && !whole {
			p.addf(q.Arguments.at.child(string(key)), "must be a whole number, with no quotes or unit")
		}
	}
	types := exchanges.types()
	types[""] = "topic" // a binding that names no exchange is to exchanges.events
	for _, b := range q.Bind.value {
		switch kind := types[string(b.value.Exchange.value)]; {
		case b.bad || b.value.Exchange.bad || b.value.Key.bad:
		case kind == "topic" && b.value.Key.value == "", kind == "direct" && !b.value.Key.given:
			p.addf(b.at, "needs a key, since its exchange is %s", kind)
		case kind != "" && kind != "headers" && b.value.Arguments.given:
			p.addf(b.value.Arguments.at, "mean nothing to a %s exchange; only a headers exchange matches them", kind)
		}
	}
}

// checkQueueNames reports queues whose names clash, counting their DLQs and wait queues.
func checkQueueNames(queues []setting[queueEntry], p *problems) {
	first := map[string]place{}
	for _, q := range queues {
		name := q.value.Name
		if at, repeated := first[string(name.value)]; name.usable() && repeated {
			p.addf(name.at, "duplicate queue (first at %s, line %d)", at.key, at.line)
		} else if name.usable() {
			first[string(name.value)] = q.at
		}
	}
	owners := map[string]place{} // of the DLQs
	handled := map[string]bool{}
	for _, q := range queues {
		dlq := q.value.deadLetter("")
		if dlq == nil || !q.value.Name.usable() || first[string(q.value.Name.value)] != q.at {
			continue
		}
		// A replay could not tell whose dead letter it holds.
		if owner, shared := owners[dlq.Queue]; shared && (q.value.handled() || handled[dlq.Queue]) {
			p.addf(q.at, "has the same dead-letter queue as %s (line %d); each queue needs its own", owner.key, owner.line)
		}
		owners[dlq.Queue], handled[dlq.Queue] = q.at, q.value.handled()
	}
	for _, q := range queues {
		if !q.value.Name.usable() {
			continue
		}
		name := string(q.value.Name.value)
		owner, taken := owners[name]
		for i := 0; i < len(name) && !taken; i++ {
			if strings.HasPrefix(name[i:], waitInfix) {
				owner, taken = first[name[:i]]
			}
		}
		if taken {
			p.addf(q.value.Name.at, "is the name of the dead-letter queue or a wait queue of %s (line %d); choose another", owner.key, owner.line)
		}
	}
}

// checkDeadLetterRoutes finds a queue whose dead letters would reach another's DLQ,
// from where a replay would give them to the wrong handler.
func checkDeadLetterRoutes(queues []setting[queueEntry], exchanges exchangesSection, p *problems) {
	types := map[string]exchangeType{"amq.fanout": "fanout", "amq.headers": "headers", "amq.match": "headers", "amq.topic": "topic"}
	maps.Copy(types, exchanges.types())
	routeOf := func(q *queueEntry) *DeadLetter {
		if s := q.DeadLetter; !q.Name.usable() || s.bad || s.value.Exchange.bad || s.value.Key.bad {
			return nil
		}
		return q.deadLetter(string(exchanges.DeadLetter.value))
	}
	for i, q := range queues {
		for _, earlier := range queues[:i] {
			a, b := routeOf(&q.value), routeOf(&earlier.value)
			if a == nil || b == nil || a.Exchange != b.Exchange || !q.value.handled() && !earlier.value.handled() {
				continue
			}
			if a.Queue == b.Queue || q.value.Name.value == earlier.value.Name.value {
				continue // checkQueueNames reports these
			}
			if cause, setting := crossing(a, b, types[a.Exchange]); cause != "" {
				p.addf(q.at, "shares %s with %s (line %d), so one would get the other's dead letters; give each its own %s, "+
					"and if the queues exist, keep their x-dead-letter-exchange and x-dead-letter-routing-key under arguments",
					cause, earlier.at.key, earlier.at.line, setting)
				break
			}
		}
	}
}

// crossing says why an exchange would route one queue's dead letters to the other's DLQ, and which
// setting would keep them apart; or it returns "". We cannot see a binding that someone else
// declares, so it is assumed to have no wildcard.
func crossing(a, b *DeadLetter, kind exchangeType) (cause, setting string) {
	catches := func(dlq, other *DeadLetter) bool { return dlq.Declare && message.MatchTopic(dlq.Key, other.Key) }
	switch {
	case kind == "fanout", kind == "headers" && (a.Declare || b.Declare):
		return fmt.Sprintf("a %s exchange for dead letters", kind), "dead-letter.exchange"
	case kind != "headers" && a.Key == b.Key:
		return "a dead-letter exchange and the same key", "dead-letter.key"
	case kind == "topic" && (catches(a, b) || catches(b, a)):
		return "a topic exchange for dead letters, and keys that overlap by a wildcard,", "dead-letter.key with no * or #"
	}
	return "", ""
}

type queueName string

func (n *queueName) parse(s string) error {
	*n = queueName(s)
	return checkDeclarable(s, maxName-len(longestWaitSuffix))
}

type queueType string

func (t *queueType) parse(text string) error { return choose(t, text, Quorum, Classic) }

// bindingKey may be empty, as on a fanout or headers exchange.
type bindingKey string

func (k *bindingKey) parse(text string) error {
	*k = bindingKey(text)
	return checkName(text, maxName)
}

// argument is an AMQP argument. The broker tells 5 from "5", so its type follows YAML's.
type argument struct {
	value any
}

var decimalFraction = regexp.MustCompile(`^-?\d+\.\d+$`)

func (a *argument) parse(text string) (err error) {
	switch n, notInteger := strconv.ParseInt(text, 10, 64); {
	case notInteger == nil:
		a.value = n
	case decimalFraction.MatchString(text):
		if a.value, err = strconv.ParseFloat(text, 64); err != nil {
			return errors.New("is too large a number")
		}
	case strings.EqualFold(text, "true"), strings.EqualFold(text, "false"):
		a.value = strings.EqualFold(text, "true")
	default:
		a.value = text
	}
	return nil
}

func (a *argument) parseQuoted(text string) { a.value = text }
func (*argument) nullable()                 {}
