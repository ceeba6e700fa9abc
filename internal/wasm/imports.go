package wasm

import (
	"context"
	"log/slog"
	"slices"
	"time"

	"github.com/tetratelabs/wazero"
	"github.com/tetratelabs/wazero/api"

	"github.com/kzhost/kzhost/internal/message"
	"github.com/kzhost/kzhost/sdk/abi"
)

// The imports run inside a guest's call. One ends that call by
// panicking with an error, which wazero returns as the call's.

// instanceKey finds the calling instance in the context that wazero passes on.
type instanceKey struct{}

// abiError is a guest's misuse of an import.
type abiError string

func (e abiError) Error() string { return string(e) }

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
	// Every parameter and result is an i32. The stack brings the one and takes the other.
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

// encodeHead leaves m's head for readMessage.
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

// content answers with the decoded body. The body itself stays as it was published, for
// plugins that store it, forward it or decode it themselves.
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
