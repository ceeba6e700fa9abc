//go:build !wasip1

package sdktest

import (
	"bytes"
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/kzhost/kzhost/sdk/internal/pgtext"
)

// Outcome is what becomes of a message.
type Outcome string

// The outcomes that docs/plugins.md describes.
const (
	Done        Outcome = "done"
	Failed      Outcome = "failed"
	Permanent   Outcome = "permanent"
	Unavailable Outcome = "unavailable"
	Refused     Outcome = "refused"
)

// Result is how a call ended.
type Result struct {
	Outcome    Outcome
	Err        error // nil if Done
	RetryAfter time.Duration
	Execs      []Statement // none unless Done
	Emits      []Event     // none unless Done
	Queries    []Statement
}

// Statement is a call of m.Exec or m.Query.
type Statement struct {
	Name string
	Args [][]byte // as PostgreSQL gets them; nil is NULL
}

// Exec returns the statement that m.Exec makes of the same arguments. It panics where m.Exec would fail.
func Exec(name string, args ...any) Statement {
	values, err := pgtext.FormatAll(args)
	if err != nil {
		panic(err)
	}
	return Statement{Name: name, Args: values}
}

// String returns the statement as in credit("w-1", "5", NULL).
func (s Statement) String() string {
	args := make([]string, len(s.Args))
	for i, arg := range s.Args {
		if args[i] = "NULL"; arg != nil {
			args[i] = fmt.Sprintf("%q", arg)
		}
	}
	return s.Name + "(" + strings.Join(args, ", ") + ")"
}

// Event is a call of m.Emit.
type Event struct {
	Type    string
	Version int
	Body    string
}

// Want ends the test unless the call had that outcome, and its error contains reason.
func (r Result) Want(tb testing.TB, outcome Outcome, reason string) {
	tb.Helper()
	if r.Outcome != outcome {
		tb.Fatalf("the message is %s (error: %v), want %s", r.Outcome, r.Err, outcome)
	}
	if r.Err != nil && !strings.Contains(r.Err.Error(), reason) {
		tb.Fatalf("the error is %q, want %q in it", r.Err, reason)
	}
}

// WantDone ends the test unless the message is done.
func (r Result) WantDone(tb testing.TB) {
	tb.Helper()
	r.Want(tb, Done, "")
}

// WantExecs fails the test unless exactly these statements would commit, in this order.
func (r Result) WantExecs(tb testing.TB, want ...Statement) {
	tb.Helper()
	if !slices.EqualFunc(r.Execs, want, func(a, b Statement) bool { return a.String() == b.String() }) {
		tb.Errorf("statements:\n got %v\nwant %v", r.Execs, want)
	}
}

// WantEmits fails the test unless exactly these events would commit, in this order.
// Bodies that are JSON may differ in spacing and in the order of keys.
func (r Result) WantEmits(tb testing.TB, want ...Event) {
	tb.Helper()
	if !slices.EqualFunc(r.Emits, want, func(a, b Event) bool {
		return a.Type == b.Type && a.Version == b.Version && reflect.DeepEqual(meaning(a.Body), meaning(b.Body))
	}) {
		tb.Errorf("events:\n got %+v\nwant %+v", r.Emits, want)
	}
}

func meaning(body string) any {
	text := []byte(body)
	if !json.Valid(text) {
		return text
	}
	var value any
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	_ = decoder.Decode(&value) // it is valid
	return value
}
