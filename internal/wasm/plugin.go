// Package wasm is the Handler that calls a WebAssembly plugin. The plugin's code is the guest, and
// kzhost is its host.
//
// Whatever a plugin does harms only the message that it was called with: each call has an instance
// to itself, ends with its context, and is bounded in memory and in what it logs. An instance that
// did not end a call cleanly is never used again.
//
// Loading is in compile.go and abi.go. A call borrows an instance (pool.go), runs it (instance.go),
// serves what it asks of the host (imports.go) and reads the result (outcome.go).
package wasm

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"path/filepath"
	"runtime/debug"
	"strings"
	"time"

	"github.com/kzhost/kzhost/internal/config"
	"github.com/kzhost/kzhost/internal/message"
)

// Plugin is a loaded plugin. It is safe for concurrent use.
type Plugin struct {
	program *program
	grants  *grants
	pool    *pool
	timeout time.Duration
}

// grants is all that a plugin can reach.
type grants struct {
	*config.Wasm
	query  message.Querier // nil without a database
	egress *egress
}

// Load compiles q's plugin and starts one instance, to prove that it can. The
// plugin's own lines go to log, which should already name the queue. The query
// may be nil, and is called only within Handle.
func Load(ctx context.Context, q config.Queue, query message.Querier, log *slog.Logger) (*Plugin, error) {
	// Loading leaves garbage of many times the module's size, which would otherwise stay resident.
	defer debug.FreeOSMemory()
	p, err := load(ctx, q, query, log.With("plugin", filepath.Base(q.Wasm.Path)))
	if err != nil {
		return nil, fmt.Errorf("plugin %s: %w", q.Wasm.Path, err)
	}
	return p, nil
}

func load(ctx context.Context, q config.Queue, query message.Querier, log *slog.Logger) (*Plugin, error) {
	program, err := compile(ctx, q.Wasm, log)
	if err != nil {
		return nil, err
	}
	p, err := newPlugin(ctx, program, q, query, log)
	if err != nil {
		return nil, errors.Join(err, program.close())
	}
	return p, nil
}

func newPlugin(ctx context.Context, program *program, q config.Queue, query message.Querier, log *slog.Logger) (*Plugin, error) {
	if err := program.checkABI(q.Wasm.Memory); err != nil {
		return nil, err
	}
	guestLog := newGuestLog(log)
	grants := &grants{Wasm: q.Wasm, query: query, egress: newEgress(q)}
	p := &Plugin{
		grants:  grants,
		program: program,
		timeout: q.Timeout,
		pool:    newPool(q.Concurrency, func() *instance { return newInstance(program, grants, guestLog) }),
	}
	if outcome := p.call(ctx, nil); outcome.Kind != message.Done {
		p.pool.close()
		return nil, errors.New(strings.TrimSpace(outcome.Reason + "\n" + outcome.Detail))
	}
	return p, nil
}

// Handle calls the plugin with m, and stops it when its timeout is up or ctx ends.
func (p *Plugin) Handle(ctx context.Context, m *message.Message) message.Outcome {
	return p.call(ctx, m)
}

// call runs m on an instance from the pool. With a nil m it only starts the instance.
func (p *Plugin) call(ctx context.Context, m *message.Message) message.Outcome {
	in, err := p.pool.acquire(ctx)
	if errors.Is(err, errClosed) {
		return message.Outcome{Kind: message.Refused, Summary: err.Error(), Reason: err.Error()}
	}
	if err != nil {
		return interrupted(ctx, "waiting for a free instance")
	}
	reusable := false
	defer func() { p.pool.release(in, reusable) }()
	outcome, reusable := in.run(ctx, m, p.timeout)
	return outcome
}

// Close waits for the calls in flight, then frees the plugin. Later calls are refused.
func (p *Plugin) Close() error {
	p.pool.close()
	p.grants.egress.transport.CloseIdleConnections()
	return p.program.close()
}
