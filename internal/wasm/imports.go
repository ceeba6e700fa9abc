package wasm

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"slices"
	"time"

	"github.com/tetratelabs/wazero"
	"github.com/tetratelabs/wazero/api"

	"github.com/kzhost/kzhost/internal/message"
	"github.com/kzhost/kzhost/internal/timing"
	"github.com/kzhost/kzhost/sdk/abi"
	"github.com/kzhost/kzhost/sdk/abi/fetch"
)

// The functions that a guest imports from the host. Each runs inside the guest's call, takes its
// arguments from stack and leaves its result in stack[0]. To abort the call, an import panics with
// an error, which wazero recovers and returns from that call.

// instanceKey is the context key under which an import finds the instance that called it.
type instanceKey struct{}

// abiError is a guest's misuse of an import.
type abiError string

func (e abiError) Error() string { return string(e) }

// require aborts the guest's call as an ABI violation, unless err is nil.
func require(err error) {
	if err != nil {
		panic(abiError(err.Error()))
	}
}

func (in *instance) requireMessage(imported string) {
	if in.call.message == nil {
		panic(abiError("it called " + imported + " while it had no message"))
	}
}

func instantiateImports(ctx context.Context, runtime wazero.Runtime) error {
	builder := runtime.NewHostModuleBuilder(importModule)
	// Every parameter and result is an i32, so their counts are the whole signature.
	export := func(name string, params, results int, f func(in *instance, stack []uint64)) {
		call := api.GoFunc(func(ctx context.Context, stack []uint64) {
			f(ctx.Value(instanceKey{}).(*instance), stack)
		})
		one := []api.ValueType{i32}
		builder.NewFunctionBuilder().WithGoFunction(call, slices.Repeat(one, params), slices.Repeat(one, results)).Export(name)
	}
	export("read_message", 2, 0, (*instance).readMessage)
	export("content", 0, 1, (*instance).content)
	export("set_reason", 2, 0, (*instance).setReason)
	export("set_retry_after", 1, 0, (*instance).setRetryAfter)
	export("config", 4, 1, (*instance).config)
	export("log", 3, 0, (*instance).log)
	export("log_enabled", 1, 1, (*instance).logEnabled)
	export("exec", 2, 0, (*instance).exec)
	export("emit", 5, 0, (*instance).emit)
	export("query", 2, 1, (*instance).query)
	export("http", 4, 1, (*instance).http)
	export("read_answer", 2, 1, (*instance).readAnswer)
	_, err := builder.Instantiate(ctx)
	return err
}

// view returns a part of the guest's memory, to read or to write.
func (in *instance) view(pointer, length uint64) []byte {
	view, ok := in.module.Memory().Read(api.DecodeU32(pointer), api.DecodeU32(length))
	if !ok {
		panic(abiError("it passed a pointer outside its memory"))
	}
	return view
}

// encodeHead encodes all of m but its body into in.head, from where readMessage copies it.
func (in *instance) encodeHead(m *message.Message) {
	in.headers = in.headers[:0]
	for name, value := range m.EachProperty {
		if name = abi.PropertyPrefix + name; m.Header(name) == "" { // names stay unique
			in.headers = in.headers.Append(name, value)
		}
	}
	for _, h := range m.Headers {
		in.headers = in.headers.Append(h.Name, h.Value)
	}
	in.head = abi.Head{
		Attempt: m.Attempt, Version: m.Version(), ID: m.ID, Type: m.Type(),
		RoutingKey: m.RoutingKey, CorrelationID: m.CorrelationID(), Headers: in.headers,
		ContentType: m.ContentType, ContentEncoding: m.ContentEncoding, Encoded: m.Encoded(),
	}.Append(in.head[:0])
}

func (in *instance) readMessage(stack []uint64) {
	if in.call.message == nil || in.program.command {
		panic(abiError("it called read_message outside " + exportHandle))
	}
	body := in.call.message.Body
	copy(in.view(stack[0], uint64(len(in.head))), in.head)
	copy(in.view(stack[1], uint64(len(body))), body)
}

// content decodes the body, for the guest to fetch with read_answer. read_message always gives the
// body as it was published, since a plugin may want to store it, forward it or decode it itself.
func (in *instance) content(stack []uint64) {
	in.requireMessage("content")
	content, err := in.call.message.Content()
	in.call.answer, stack[0] = content, uint64(abi.OK)
	if err != nil {
		in.call.answer, stack[0] = []byte(err.Error()), uint64(abi.Error)
	}
}

func (in *instance) setReason(stack []uint64) {
	in.call.reason = printable(in.view(stack[0], stack[1]), maxReason)
}

func (in *instance) setRetryAfter(stack []uint64) {
	in.call.retryAfter = time.Duration(api.DecodeU32(stack[0])) * time.Millisecond
}

func (in *instance) config(stack []uint64) {
	value, ok := in.grants.Config[string(in.view(stack[0], stack[1]))]
	if !ok {
		stack[0] = api.EncodeI32(-1)
		return
	}
	copy(in.view(stack[2], stack[3]), value.Reveal())
	stack[0] = uint64(len(value))
}

func (in *instance) log(stack []uint64) {
	in.output.record(slog.Level(api.DecodeI32(stack[0])), in.view(stack[1], stack[2]))
}

func (in *instance) logEnabled(stack []uint64) {
	level := slog.Level(api.DecodeI32(stack[0]))
	stack[0] = 0
	if in.output.log.enabled(in.call.ctx, level) {
		stack[0] = 1
	}
}

// exec and emit collect effects, which commit after the call. They copy their arguments, since by
// then the guest's memory may have been reused or unmapped.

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

// sleep, query and http block. Each first yields its time slice, so that another call can use the
// processor meanwhile.

// stoppedWhile says what a guest was waiting in when its call's context ended.
type stoppedWhile string

func (s stoppedWhile) Error() string { return "the call ended while " + string(s) }

// ioFailure is the most serious failure among a call's queries and HTTP requests. If the guest then
// returns a plain error, this decides what that means: after an unreachable database, for example,
// the call counts as an outage and not as the message's fault. See abi.Settle.
type ioFailure struct {
	result  abi.Result
	summary string
}

// sleep is behind WASI's poll_oneoff.
func (in *instance) sleep(nanoseconds int64) {
	in.slice.yield()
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

// beginWait yields the time slice, and returns a context with the call's deadline, which drivers
// pass on to servers and sockets. The call's own context has none, since its timeout can be
// suspended.
func (in *instance) beginWait() (context.Context, context.CancelFunc) {
	in.slice.yield()
	return context.WithDeadline(in.call.ctx, in.timeout.deadline)
}

// outOfTime reports whether the call has ended. A socket's deadline can fire a moment before the
// call's timer does, so once the deadline has passed it waits for the context to catch up.
func (in *instance) outOfTime() bool {
	if time.Until(in.timeout.deadline) <= 0 {
		<-in.call.ctx.Done()
	}
	return in.call.ctx.Err() != nil
}

// answer stores the reply to a query or a request for the guest to fetch with read_answer, and
// returns the import's result. The summary describes the call's outcome if this failure decides it.
func (in *instance) answer(result abi.Result, answer []byte, summary string) uint64 {
	in.call.answer = answer
	if result > in.call.worst.result {
		in.call.worst = ioFailure{result, summary}
	}
	return uint64(result)
}

func (in *instance) readAnswer(stack []uint64) {
	copy(in.view(stack[0], stack[1]), in.call.answer)
	stack[0] = uint64(len(in.call.answer))
}
