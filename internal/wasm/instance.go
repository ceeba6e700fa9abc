package wasm

import (
	"context"
	"crypto/rand"
	"fmt"
	"time"

	"github.com/tetratelabs/wazero"
	"github.com/tetratelabs/wazero/api"
	"github.com/tetratelabs/wazero/experimental"

	"github.com/kzhost/kzhost/internal/message"
	"github.com/kzhost/kzhost/internal/wasm/meter"
	"github.com/kzhost/kzhost/sdk/abi"
)

// instance is one copy of a plugin, with its own memory. It serves one call at a time. The guest's
// initialisation runs as part of the first call, under that call's timeout. A plain WASI command
// has no state between runs, so it is instantiated again for each call, on wiped memory.
type instance struct {
	program *program
	grants  *grants
	output  *output
	// self is the context given to wazero. It carries this instance to the imports.
	self   context.Context
	closed chan struct{}

	memory     *memory
	module     api.Module
	handle     api.Function
	fuel, stop api.MutableGlobal
	retireAt   int // the size of memory past which it is not reused

	call      call
	timeout   timeout
	slice     *timeSlice
	head      []byte      // of the call's message
	headers   abi.Headers // scratch for encodeHead
	stack     [2]uint64
	idleSince time.Time
}

// call is the state of the call in progress.
type call struct {
	ctx        context.Context
	message    *message.Message // nil while the instance starts
	reason     string
	retryAfter time.Duration
	effects    message.Effects
	budget     abi.Budget
	answer     []byte // to the last query or request
	worst      ioFailure
}

func newInstance(program *program, grants *grants, log *guestLog) *instance {
	in := &instance{program: program, grants: grants, closed: make(chan struct{})}
	in.self = context.WithValue(context.Background(), instanceKey{}, in)
	in.output = newOutput(log, &in.call, program.command)
	return in
}

// run handles m, or only starts the instance if m is nil. It reports whether
// the instance may serve another call.
func (in *instance) run(ctx context.Context, m *message.Message, timeout time.Duration) (outcome message.Outcome, reusable bool) {
	ctx, in.timeout = startTimeout(ctx, timeout)
	defer in.timeout.stop()
	in.call = call{ctx: ctx}
	defer func() { in.call = call{} }()

	fresh := in.module == nil
	if fresh {
		if err := in.instantiate(m); err != nil {
			return failedToStart(failure("no instance", printable(err.Error(), maxReason))), false
		}
	}
	unwatch := context.AfterFunc(ctx, in.interrupt)
	outcome, reusable = in.enter(fresh, m)
	reusable = unwatch() && reusable && !in.memory.exhausted && in.memory.size <= in.retireAt
	if reusable && in.program.command {
		in.closeModule()
		in.memory.wipe()
	}
	return outcome, reusable
}

// enter runs the guest's code, and reports whether it ended cleanly.
func (in *instance) enter(fresh bool, m *message.Message) (message.Outcome, bool) {
	if in.program.command {
		in.retireAt = maxWiped
		outcome := in.runCommand(m)
		return outcome, outcome.Kind == message.Done
	}
	if fresh {
		if outcome, _ := in.conclude(in.callEach(meter.ExportStart, exportInitialize, exportStart)); outcome.Kind != message.Done {
			return failedToStart(outcome), false
		}
		// Memory never shrinks. Replacing an instance that has used half of its room
		// gives that back, and keeps a slow leak from ever failing a message.
		in.retireAt = (in.memory.size + len(in.memory.reserved)) / 2
	}
	if m == nil {
		return message.Outcome{Kind: message.Done}, true
	}
	in.call = call{ctx: in.call.ctx, message: m}
	in.encodeHead(m)
	in.stack = [2]uint64{uint64(len(in.head)), uint64(len(m.Body))}
	err := in.handle.CallWithStack(in.self, in.stack[:])
	return in.conclude(api.DecodeU32(in.stack[0]), err)
}

// instantiate runs none of the guest's code. The guest gets no file or socket, and none
// of the host's environment.
func (in *instance) instantiate(m *message.Message) (err error) {
	if in.memory == nil {
		if in.memory, err = newMemory(in.grants.Memory, in.refuel); err != nil {
			return err
		}
	}
	sandbox := wazero.NewModuleConfig().
		WithName("").
		WithStartFunctions().
		WithArgs("plugin").
		WithSysWalltime().
		WithSysNanotime().
		WithNanosleep(in.sleep).
		WithRandSource(rand.Reader).
		WithStdout(&in.output.stdout).
		WithStderr(&in.output.stderr)
	if in.program.command && m != nil {
		sandbox = in.withInput(sandbox, m)
	}
	module, err := in.program.runtime.InstantiateModule(
		experimental.WithMemoryAllocator(in.self, in.memory), in.program.module, sandbox)
	if err != nil {
		return fmt.Errorf("instantiate: %w", err)
	}
	in.module = module
	in.handle = module.ExportedFunction(exportHandle)
	module.ExportedGlobal(meter.ExportKnock).(api.MutableGlobal).Set(in.memory.knock() / pageSize)
	in.fuel = module.ExportedGlobal(meter.ExportFuel).(api.MutableGlobal)
	in.stop = module.ExportedGlobal(meter.ExportStop).(api.MutableGlobal)
	return nil
}

// callEach calls whichever of the named exports the module has. Only the last may have a result.
func (in *instance) callEach(names ...string) (status uint32, err error) {
	for _, name := range names {
		if f := in.module.ExportedFunction(name); f != nil {
			results, err := f.Call(in.self)
			if err != nil {
				return 0, err
			}
			if len(results) > 0 {
				status = api.DecodeU32(results[0])
			}
		}
	}
	return status, nil
}

// refuel runs each time the guest has used up its fuel (see package meter), which is at least every
// few milliseconds. If the call's time slice has expired, the guest is held here until the next.
func (in *instance) refuel() {
	if in.slice.expired.Load() {
		in.timeout.suspend(func() { in.slice = in.slice.renewed(in.call.ctx) })
	}
}

// interrupt makes a running guest trap. A guest checks the stop flag only when its fuel runs out,
// and one that spends its time in imports uses little, so the fuel is zeroed too. The guest may be
// updating the fuel at that moment and overwrite the zero, so this repeats until the instance
// closes.
func (in *instance) interrupt() {
	again := time.NewTicker(10 * time.Millisecond)
	defer again.Stop()
	for {
		in.stop.Set(1)
		in.fuel.Set(0)
		select {
		case <-in.closed:
			return
		case <-again.C:
		}
	}
}

// close must not overlap a call, since it unmaps the guest's memory.
func (in *instance) close() {
	close(in.closed)
	in.closeModule()
	if in.memory != nil {
		unreserve(in.memory.reserved)
	}
}

func (in *instance) closeModule() {
	if in.module != nil {
		_ = in.module.Close(in.self) // only closing a file can fail, and it has none
		in.module = nil
	}
}
