package topology

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/kzhost/kzhost/internal/batch"
	"github.com/kzhost/kzhost/internal/broker"
	"github.com/kzhost/kzhost/internal/timing"
)

// repairInterval bounds how long a deleted binding stays deleted: nothing that a
// consumer can see tells it of one.
const repairInterval = 30 * time.Second

// Keeper declares a topology again whenever part of it may be gone. It has a
// connection of its own, which no alarm blocks.
type Keeper struct {
	dial     func() (*broker.Conn, error)
	log      *slog.Logger
	current  atomic.Pointer[Topology]
	passes   *batch.Group[struct{}]
	mismatch atomic.Value // the text of the last one

	mu   sync.Mutex
	conn *broker.Conn
}

// NewKeeper returns a keeper whose connections end with ctx.
func NewKeeper(ctx context.Context, t Topology, dialer *broker.Dialer, log *slog.Logger) *Keeper {
	k := &Keeper{log: log, dial: func() (*broker.Conn, error) { return dialer.Dial(ctx, "topology") }}
	k.Replace(t)
	routine := false // the last pass found nothing amiss
	k.passes = batch.NewGroup(func(callers []struct{}) []error {
		err := k.declare(*k.current.Load(), routine)
		routine = err == nil
		return batch.All(len(callers), err)
	})
	return k
}

// Replace makes t the topology that is kept from the next pass on.
func (k *Keeper) Replace(t Topology) {
	k.current.Store(&t)
}

// Run repairs the topology now and then, until ctx ends.
func (k *Keeper) Run(ctx context.Context) error {
	for timing.Sleep(ctx, repairInterval) {
		_ = k.Repair(ctx) // the publisher reports an outage
	}
	if k.mu.TryLock() { // a declaration that hangs is cut with the keeper's own context
		defer k.mu.Unlock()
		if k.conn != nil {
			k.conn.Close()
		}
	}
	return nil
}

// Declare declares the whole topology, and returns all that the broker refused.
// Concurrent callers share one pass.
func (k *Keeper) Declare(ctx context.Context) error {
	return k.passes.Do(ctx, struct{}{})
}

// DeclareQueue declares a queue that is not part of the topology or, where
// broker.declare is false, says whether it is missing.
func (k *Keeper) DeclareQueue(q Queue) error {
	return k.declare(Topology{Queues: []Queue{q}, Passive: k.current.Load().Passive}, true)
}

// Repair is Declare for a host that is already running. It fails only in an
// outage: a queue that someone has replaced is logged, and stops no other.
func (k *Keeper) Repair(ctx context.Context) error {
	err := k.Declare(ctx)
	if errors.Is(err, broker.ErrOffline) || ctx.Err() != nil {
		return err
	}
	if mismatch := fmt.Sprint(err); k.mismatch.Swap(mismatch) != mismatch && err != nil {
		k.log.Error("the broker no longer matches the file", "error", err)
	}
	return nil
}

// Try declares t once, without keeping it, and returns all that the broker refused. It binds
// only if no exchange or queue was refused, since a binding starts to route at once.
func (k *Keeper) Try(t Topology) error {
	return k.withConn(t.declareThenBind)
}

// Check returns what Try would be refused for, as far as that can be known without leaving anything declared.
func (k *Keeper) Check(t Topology) error {
	if err := k.withConn(t.Check); err != nil {
		return err
	}
	return k.withConn(t.rehearse)
}

func (k *Keeper) declare(t Topology, routine bool) error {
	return k.withConn(func(conn *broker.Conn) error { return t.declare(conn, routine) })
}

func (k *Keeper) withConn(use func(*broker.Conn) error) (err error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.conn == nil || k.conn.Closed() {
		if k.conn, err = k.dial(); err != nil {
			return err
		}
	}
	return use(k.conn)
}
