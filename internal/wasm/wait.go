package wasm

import (
	"context"
	"errors"
	"time"

	"github.com/kzhost/kzhost/internal/message"
	"github.com/kzhost/kzhost/internal/timing"
	"github.com/kzhost/kzhost/sdk/abi"
	"github.com/kzhost/kzhost/sdk/abi/fetch"
)

// The imports that wait. Each gives its processor to the next call first.

// stoppedWhile says what a guest was waiting in when its call's context ended.
type stoppedWhile string

func (s stoppedWhile) Error() string { return "the call ended while " + string(s) }

// setback is the weightiest failure among a call's queries and requests.
type setback struct {
	result  abi.Result
	summary string
}

// sleep is behind WASI's poll_oneoff.
func (in *instance) sleep(nanoseconds int64) {
	in.turn.giveWay()
	if !timing.Sleep(in.call.ctx, time.Duration(nanoseconds)) {
		panic(stoppedWhile("sleeping"))
	}
}

func (in *instance) query(stack []uint64) {
	in.requireMessage("query")
	statement := decodeStatement(in.view(stack[0], stack[1]))
	if in.grants.query == nil {
		stack[0] = in.answer(abi.Error, []byte("the plugin made a query, and there is no database to ask"), "")
		return
	}
	ctx, cancel := in.beginWait()
	defer cancel()
	rows, err := in.grants.query(ctx, statement)
	switch {
	case in.outOfTime():
		panic(stoppedWhile("waiting for a query"))
	case err == nil:
		stack[0] = in.answer(abi.OK, abi.Rows(rows).Encode(), "")
	case errors.Is(err, message.ErrUnreachable):
		stack[0] = in.answer(abi.Unreachable, []byte(err.Error()), "the plugin cannot reach the database")
	case errors.Is(err, message.ErrBadData):
		stack[0] = in.answer(abi.BadData, []byte(err.Error()), "the plugin's query had bad data")
	default:
		stack[0] = in.answer(abi.Error, []byte(err.Error()), "")
	}
}

func (in *instance) http(stack []uint64) {
	request, err := abi.DecodeRequest(in.view(stack[0], stack[1]), in.view(stack[2], stack[3]))
	if in.call.message == nil {
		// Otherwise an outage would stop instances from starting, and `kzhost check` would need the network.
		err = errors.New("a plugin may make requests only while it handles a message")
	}
	if err != nil {
		stack[0] = in.answer(abi.Error, []byte(err.Error()), "")
		return
	}
	ctx, cancel := in.beginWait()
	defer cancel()
	result, answer := fetch.Do(ctx, in.grants.egress, request)
	if in.outOfTime() {
		panic(stoppedWhile("waiting for an HTTP response"))
	}
	stack[0] = in.answer(result, answer, "the plugin cannot connect to a host")
}

// beginWait gives way, and returns a context that tells servers and sockets the call's deadline.
func (in *instance) beginWait() (context.Context, context.CancelFunc) {
	in.turn.giveWay()
	return context.WithDeadline(in.call.ctx, in.timeout.deadline)
}

// outOfTime also reads the clock: a socket's deadline may pass a moment before its context ends.
func (in *instance) outOfTime() bool {
	if time.Until(in.timeout.deadline) <= 0 {
		<-in.call.ctx.Done()
	}
	return in.call.ctx.Err() != nil
}

// answer keeps an answer for read_answer. The summary is the outcome's, should this result decide it.
func (in *instance) answer(result abi.Result, answer []byte, summary string) uint64 {
	in.call.answer = answer
	if result > in.call.setback.result {
		in.call.setback = setback{result, summary}
	}
	return uint64(result)
}

func (in *instance) readAnswer(stack []uint64) {
	copy(in.view(stack[0], stack[1]), in.call.answer)
	stack[0] = uint64(len(in.call.answer))
}
