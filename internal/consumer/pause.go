package consumer

import (
	"context"
	"sync"
)

// operatorPause is the switch with which a person stops a queue. A handler that is down is paused by its throttle instead.
type operatorPause struct {
	mu      sync.Mutex
	on      bool
	changed context.CancelFunc
}

// SetPaused stops or resumes consuming. Running calls finish, and the broker
// takes back the other messages, for other hosts to handle.
func (c *Consumer) SetPaused(on bool) {
	p := &c.operatorPause
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.on != on && p.changed != nil {
		p.changed()
	}
	p.on = on
}

func (p *operatorPause) isOn() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.on
}

// watch returns the state, and a context that ends when that changes.
func (p *operatorPause) watch(ctx context.Context) (on bool, unchanged context.Context) {
	p.mu.Lock()
	defer p.mu.Unlock()
	unchanged, p.changed = context.WithCancel(ctx)
	return p.on, unchanged
}
