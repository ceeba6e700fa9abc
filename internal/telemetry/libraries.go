package telemetry

import (
	"context"
	"fmt"
	"log/slog"
	"time"

	"github.com/go-logr/logr"
	"github.com/redis/go-redis/v9"
	"go.opentelemetry.io/otel"
	"golang.org/x/time/rate"
)

// The Redis client and the OpenTelemetry SDK offer only process-wide hooks for their logs. Each
// repeats itself all through an outage, so our log gets the first few records, and then one a
// minute.

func sometimes() *rate.Sometimes { return &rate.Sometimes{First: 3, Interval: time.Minute} }

// LogRedis sends to log what the Redis client would write to standard error.
func LogRedis(log *slog.Logger) { redis.SetLogger(redisLog{log, sometimes()}) }

type redisLog struct {
	log   *slog.Logger
	limit *rate.Sometimes
}

func (r redisLog) Printf(ctx context.Context, format string, args ...any) {
	r.limit.Do(func() {
		r.log.WarnContext(ctx, "the Redis client reports a problem", "error", fmt.Sprintf(format, args...))
	})
}

func logOpenTelemetry(log *slog.Logger) {
	limit := sometimes()
	otel.SetErrorHandler(otel.ErrorHandlerFunc(func(err error) {
		limit.Do(func() { log.Warn("telemetry failed; messages are not affected", "error", err) })
	}))
	otel.SetLogger(logr.FromSlogHandler(sdkLevels{log.Handler()}))
}

// sdkLevels logs both the SDK's errors and its warnings at our warning level. Its errors never
// affect a message, and logr would put its warnings below info, where no one would see them. Both
// mostly say that a variable is being ignored.
type sdkLevels struct{ slog.Handler }

func sdkLevel(level slog.Level) slog.Level {
	if level >= slog.LevelInfo-1 {
		return slog.LevelWarn
	}
	return level
}

func (h sdkLevels) Enabled(ctx context.Context, level slog.Level) bool {
	return h.Handler.Enabled(ctx, sdkLevel(level))
}

func (h sdkLevels) Handle(ctx context.Context, r slog.Record) error {
	r.Level = sdkLevel(r.Level)
	return h.Handler.Handle(ctx, r)
}
