package sdk

import (
	"encoding/json"
	"errors"
	"fmt"
	"sync"

	"github.com/kzhost/kzhost/sdk/abi"
	"github.com/kzhost/kzhost/sdk/internal/pgtext"
)

// Exec collects one of the statements under the queue's wasm.sql. If the handler
// returns nil, they run in order, in the transaction that records the message as
// processed. docs/plugins.md lists the types that an argument may have.
//
// The error says only that the statement could not be collected. It may be
// ignored, since the message then fails whatever the handler returns.
func (m *Message) Exec(name string, args ...any) error {
	statement, err := encodeStatement(name, args)
	if err == nil {
		err = effects.spend(m, len(statement))
	}
	if err != nil {
		return effects.fail(fmt.Errorf("exec %s: %w", name, err))
	}
	sendExec(statement)
	return nil
}

// Emit collects an event, which is written to the outbox in the same transaction
// as the statements of Exec. The type is its routing key, and the version is at
// least 1. The payload is marshalled as JSON, unless it is a []byte or a
// [json.RawMessage]. As with Exec, an error fails the message even if it is ignored.
func (m *Message) Emit(eventType string, version int, payload any) error {
	body, err := encodePayload(payload)
	if err == nil {
		err = abi.CheckEvent(eventType, version, len(body))
	}
	if err == nil {
		err = effects.spend(m, len(eventType)+len(body))
	}
	if err != nil {
		return effects.fail(fmt.Errorf("emit %s: %w", eventType, err))
	}
	sendEmit(eventType, version, body)
	return nil
}

// Array makes an argument a PostgreSQL array, as in `WHERE id = ANY($1)`. A bare
// slice is sent as JSON.
func Array[T any](elements []T) any {
	array := make(pgtext.Array, len(elements))
	for i, element := range elements {
		array[i] = element
	}
	return array
}

func encodeStatement(name string, args []any) ([]byte, error) {
	values, err := pgtext.FormatAll(args)
	return abi.Statement{Name: name, Args: values}.Encode(), err
}

func encodePayload(payload any) ([]byte, error) {
	switch payload := payload.(type) {
	case []byte:
		return payload, nil
	case json.RawMessage:
		return payload, nil
	default:
		return json.Marshal(payload)
	}
}

// effects belongs to the call in progress and not to a Message, which a plugin may keep.
var effects tally

type tally struct {
	mu     sync.Mutex
	call   uint64
	budget abi.Budget
	fault  error
}

// errLate refuses an effect on a Message that the plugin kept from an earlier call. It would commit
// with a different message, and perhaps for a second time.
var errLate = errors.New("it is for an earlier message, whose handler has returned; wait for goroutines before returning")

// begin starts the next call, and returns its number.
func (t *tally) begin() uint64 {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.call, t.budget, t.fault = t.call+1, abi.Budget{}, nil
	return t.call
}

func (t *tally) spend(m *Message, size int) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if m != nil && m.call != 0 && m.call != t.call {
		return errLate
	}
	return t.budget.Spend(size)
}

func (t *tally) fail(err error) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.fault == nil {
		t.fault = err
	}
	return err
}

func (t *tally) firstFault() error {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.fault
}
