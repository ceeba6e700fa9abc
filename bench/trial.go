package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"time"

	"github.com/kzhost/kzhost/bench/peer"
	"github.com/kzhost/kzhost/internal/devstack/daemon"
	"github.com/kzhost/kzhost/internal/timing"
)

const (
	// The first interval applies before the clock starts, so it can be short.
	startInterval    = 2 * time.Millisecond
	progressInterval = 10 * time.Millisecond
	// settleTime lets the last acks reach the queue, outside the clock.
	settleTime = 500 * time.Millisecond
	trialLimit = 15 * time.Minute
)

// trial is one run of one entry.
type trial struct {
	entry
	options  options
	servers  *servers
	receiver *receiver
}

// result is what a trial measured.
type result struct {
	rate    float64 // messages a second
	cpu     float64 // the contender's milliseconds per 1,000 messages
	peakMiB float64
}

// runTrial builds a backlog, times a contender through it, and audits what that left.
func runTrial(ctx context.Context, s *servers, e entry, o options) (result, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, trialLimit, fmt.Errorf("not finished after %s", trialLimit))
	defer cancel()
	receiver, err := startReceiver()
	if err != nil {
		return result{}, err
	}
	defer receiver.close()
	home, err := daemon.NewHome("bench", daemon.AnyUser, 1)
	if err != nil {
		return result{}, err
	}
	defer home.Close()

	t := &trial{entry: e, options: o, servers: s, receiver: receiver}
	if err := s.reset(ctx); err != nil {
		return result{}, err
	}
	cmd, err := t.command(ctx, home)
	if err != nil {
		return result{}, err
	}
	if err := t.buildBacklog(ctx); err != nil {
		return result{}, err
	}
	p, err := startProcess(cmd)
	if err != nil {
		return result{}, err
	}
	r, err := t.clock(ctx, p)
	timing.Sleep(ctx, settleTime)
	if err := p.stop(err); err != nil {
		return result{}, err
	}
	if err := t.audit(ctx); err != nil {
		return result{}, fmt.Errorf("audit: %w", err)
	}
	return r, nil
}

func (t *trial) command(ctx context.Context, home *daemon.Home) (*exec.Cmd, error) {
	if t.contender == kzhost {
		return t.kzhostCommand(ctx, home)
	}
	job, err := json.Marshal(peer.Job{
		Program:     t.program,
		BrokerURL:   t.servers.brokerURL,
		DatabaseURL: t.servers.databaseURL,
		WebhookURL:  t.receiver.url(),
		Count:       t.options.count,
		Workers:     t.workers(),
	})
	if err != nil {
		return nil, err
	}
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	cmd := exec.Command(self)
	cmd.Env = append(os.Environ(), peerVariable+"="+string(job))
	return cmd, nil
}

func (t *trial) workers() int {
	switch t.path {
	case ledger:
		return t.options.nativeWorkers
	case ledgerHot:
		return t.options.hotWorkers
	default:
		return t.options.kitWorkers
	}
}

func (t *trial) buildBacklog(ctx context.Context) (err error) {
	if t.program == peer.KitRelay {
		if _, err := t.servers.database.Exec(ctx, peer.KitRelayIndex); err != nil {
			return err
		}
	}
	switch {
	case t.path.credits():
		err = errors.Join(t.servers.fillWallets(ctx), t.servers.fillQueue(ctx, t.options.count, t.path.creditBody))
	case t.path != relay:
		err = t.servers.fillQueue(ctx, t.options.count, peer.Body)
	case t.contender != ceiling:
		err = t.servers.fillOutbox(ctx, t.options.count)
	}
	if err != nil {
		return err
	}
	// No run pays for writing out what came before it.
	_, err = t.servers.database.Exec(ctx, "CHECKPOINT")
	return err
}

// clock runs from the first message's move to the end of the last one's work.
func (t *trial) clock(ctx context.Context, p *process) (result, error) {
	began, err := p.await(ctx, startInterval, t.begun)
	if err != nil {
		return result{}, err
	}
	cpuBefore, err := p.cpuSeconds()
	if err != nil {
		return result{}, err
	}
	var peak uint64
	ended, err := p.await(ctx, progressInterval, func() (bool, error) {
		resident, err := p.residentBytes()
		if err != nil {
			return false, err
		}
		peak = max(peak, resident)
		return t.finished(ctx)
	})
	if err != nil {
		return result{}, err
	}
	cpuAfter, err := p.cpuSeconds()
	count := float64(t.options.count)
	return result{
		rate:    count / ended.Sub(began).Seconds(),
		cpu:     (cpuAfter - cpuBefore) * 1000 / (count / 1000),
		peakMiB: float64(peak) / (1 << 20),
	}, err
}

// begun reports whether a message has entered the queue, or for a consumer left it.
func (t *trial) begun() (bool, error) {
	queue, err := t.servers.queue(peer.Queue)
	if t.path == relay {
		return queue.Messages > 0, err
	}
	return queue.Messages < t.options.count, err
}

// finished asks the database only once the queue says that the end is near: counting rows is not cheap.
func (t *trial) finished(ctx context.Context) (bool, error) {
	count := t.options.count
	queue, err := t.servers.queue(peer.Queue)
	switch {
	case err != nil:
		return false, err
	case t.path == relay && queue.Messages < count:
		return false, nil
	case t.path == relay:
		pending, err := t.servers.pendingRows(ctx)
		return pending == 0, err
	case queue.Messages > 0:
		return false, nil
	case t.contender == ceiling:
		return queue.Consumers == 0, nil
	case t.path == webhook && t.receiver.calls() < count:
		return false, nil
	}
	done, err := t.servers.doneRows(ctx)
	return done >= count, err
}
