// Package health tracks which parts of a host are working. A part reports after
// every try; only a change reaches the log, so an outage is two lines, not a flood.
package health

import (
	"errors"
	"log/slog"
	"slices"
	"sync"
)

var errStarting = errors.New("starting")

// Board holds the state of every part of one host.
type Board struct {
	log *slog.Logger

	mu       sync.Mutex
	parts    []*Part
	stopping bool
}

// NewBoard returns a board with no parts.
func NewBoard(log *slog.Logger) *Board {
	return &Board{log: log}
}

// Add creates a part and puts it on the board for good.
func (b *Board) Add(name string) *Part {
	p := NewPart(name, b.log)
	b.Show(p)
	return p
}

// Show puts a part on the board, until the function that it returns is called.
func (b *Board) Show(p *Part) (remove func()) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.parts = append(b.parts, p)
	return func() {
		b.mu.Lock()
		defer b.mu.Unlock()
		b.parts = slices.DeleteFunc(b.parts, func(other *Part) bool { return other == p })
	}
}

// Stop makes the board report the host as stopping from now on, whatever its parts say.
func (b *Board) Stop() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.stopping = true
}

// Down returns "name: cause" for each part that is not working.
func (b *Board) Down() []string {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.stopping {
		return []string{"host: stopping"}
	}
	var down []string
	for _, p := range b.parts {
		if err := p.Err(); err != nil {
			down = append(down, p.name+": "+err.Error())
		}
	}
	return down
}

// Part is one thing that can be down: a connection, a relay or a consumer.
type Part struct {
	name string
	log  *slog.Logger

	mu  sync.Mutex
	err error
}

// NewPart returns a part, which is down until it first reports.
func NewPart(name string, log *slog.Logger) *Part {
	return &Part{name: name, log: log, err: errStarting}
}

// Report records how the latest try went; nil means that the part works.
func (p *Part) Report(err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	wasDown := p.err != nil && !errors.Is(p.err, errStarting)
	switch {
	case err != nil && !wasDown:
		p.log.Warn("down; retrying", "part", p.name, "error", err)
	case err == nil && wasDown:
		p.log.Info("up again", "part", p.name)
	}
	p.err = err
}

// Err returns the cause if the part is down, and otherwise nil.
func (p *Part) Err() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.err
}
