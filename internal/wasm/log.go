package wasm

import (
	"context"
	"log/slog"
	"sync/atomic"

	"golang.org/x/time/rate"

	"github.com/kzhost/kzhost/sdk/abi"
)

// Bounds on what a plugin adds to the host's log.
const (
	linesPerSecond = 100
	linesAtOnce    = 500
	maxLine        = 2 << 10 // bytes of a message, and again of all its attributes
	maxAttributes  = 32
)

// guestLog is the way from all of one plugin's instances into the host's log.
type guestLog struct {
	log     *slog.Logger
	limiter *rate.Limiter
	dropped atomic.Int64
}

func newGuestLog(log *slog.Logger) *guestLog {
	return &guestLog{log: log, limiter: rate.NewLimiter(linesPerSecond, linesAtOnce)}
}

func (g *guestLog) enabled(ctx context.Context, level slog.Level) bool {
	return g.log.Enabled(ctx, hostLevel(level))
}

// write logs a line, or counts it as dropped. The encoded attributes are names
// and values in turn; they go in a group, where they cannot pass for the host's.
func (g *guestLog) write(c *call, level slog.Level, text []byte, encodedAttrs abi.Reader) {
	if !g.enabled(c.ctx, level) {
		return
	}
	if !g.limiter.Allow() {
		g.dropped.Add(1)
		return
	}
	var attrs []slog.Attr
	if c.message != nil {
		attrs = append(attrs, slog.String("message_id", printable(c.message.ID, maxLine)))
	}
	if dropped := g.dropped.Swap(0); dropped > 0 {
		attrs = append(attrs, slog.Int64("lines_dropped", dropped))
	}
	attrs = append(attrs, slog.GroupAttrs("guest", decodeAttrs(encodedAttrs)...))
	g.log.LogAttrs(c.ctx, hostLevel(level), printable(text, maxLine), attrs...)
}

func decodeAttrs(encoded abi.Reader) []slog.Attr {
	var attrs []slog.Attr
	const leastRoom = 16
	for room := maxLine; room >= 2*leastRoom && len(attrs) < maxAttributes; {
		name, value := encoded.Bytes(), encoded.Bytes()
		if encoded.Err() != nil {
			break
		}
		key := printable(name, room-leastRoom)
		text := printable(value, room-len(key))
		attrs = append(attrs, slog.String(key, text))
		room -= len(key) + len(text)
	}
	return attrs
}

func hostLevel(level slog.Level) slog.Level {
	return min(max(level, slog.LevelDebug), slog.LevelError)
}
