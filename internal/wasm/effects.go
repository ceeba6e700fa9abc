package wasm

import (
	"bytes"

	"github.com/tetratelabs/wazero/api"

	"github.com/kzhost/kzhost/internal/message"
	"github.com/kzhost/kzhost/sdk/abi"
)

// The imports that collect effects. They copy, since the guest's memory is reused
// or unmapped before the effects commit.

func (in *instance) exec(stack []uint64) {
	in.requireMessage("exec")
	frame := in.view(stack[0], stack[1])
	require(in.call.budget.Spend(len(frame)))
	in.call.effects.Execs = append(in.call.effects.Execs, decodeStatement(frame))
}

func (in *instance) emit(stack []uint64) {
	in.requireMessage("emit")
	eventType, version, payload := in.view(stack[0], stack[1]), int(api.DecodeU32(stack[2])), in.view(stack[3], stack[4])
	require(in.call.budget.Spend(len(eventType) + len(payload)))
	event := message.Event{Type: string(eventType), Version: version, Body: bytes.Clone(payload)}
	require(abi.CheckEvent(event.Type, event.Version, len(event.Body)))
	in.call.effects.Events = append(in.call.effects.Events, event)
}

func decodeStatement(frame []byte) message.Exec {
	statement, err := abi.DecodeStatement(frame)
	require(err)
	return message.Exec(statement)
}
