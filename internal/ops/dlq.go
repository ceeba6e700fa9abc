package ops

import (
	"context"
	"fmt"
	"time"

	"github.com/kzhost/kzhost/internal/broker"
	"github.com/kzhost/kzhost/internal/config"
	"github.com/kzhost/kzhost/internal/deadletter"
	"github.com/kzhost/kzhost/internal/timing"
)

// ListDeadLetters shows each dead letter of a work queue to visit, and leaves them in place.
func ListDeadLetters(ctx context.Context, cfg *config.Config, queue string, visit func(deadletter.Letter)) error {
	// The connection outlasts ctx a little, so that an interrupt leaves no letter both copied and unacked.
	finishing, cancel := timing.Linger(ctx, 5*time.Second)
	defer cancel()
	conn, err := broker.NewDialer(cfg.Broker).Dial(finishing, "dlq")
	if err != nil {
		return err
	}
	defer conn.Close()
	err = deadletter.Read(ctx, conn, queue, visit)
	if broker.IsNotFound(err) {
		return fmt.Errorf("queue %q has no DLQ on the broker; give the name of the work queue, as it is in %s", queue, cfg.Path)
	}
	return err
}
