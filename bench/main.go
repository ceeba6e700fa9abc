// Command bench measures kzhost's binary beside the kit's algorithms, a native
// ledger and the broker's ceilings, on private servers. docs/performance.md gives the method.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"

	"github.com/kzhost/kzhost/bench/peer"
	"github.com/kzhost/kzhost/internal/devstack"
)

// peerVariable holds a peer.Job as JSON, and makes this binary that peer.
const peerVariable = "BENCH_PEER"

type options struct {
	paths, contenders                     string
	runs, count                           int
	kitWorkers, nativeWorkers, hotWorkers int
	kzhost, plugin, ledger                string
	settings, queueSettings               string
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	var err error
	if job := os.Getenv(peerVariable); job != "" {
		err = runPeer(ctx, job)
	} else {
		err = runOnPrivateServers(ctx, parseFlags())
	}
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func parseFlags() options {
	var o options
	flag.StringVar(&o.paths, "paths", "relay,webhook,plugin,ledger,ledger-hot", "the paths to measure")
	flag.StringVar(&o.contenders, "contenders", "kzhost,kit,native,ceiling", "the contenders to run")
	flag.IntVar(&o.runs, "runs", 3, "runs of each contender")
	flag.IntVar(&o.count, "count", 60000, "messages in each run")
	flag.IntVar(&o.kitWorkers, "kit-workers", 32, "the kit consumer's concurrency, and the size of its pools")
	flag.IntVar(&o.nativeWorkers, "native-workers", 32, "the native ledger's concurrency, and the size of its pool")
	flag.IntVar(&o.hotWorkers, "native-hot-workers", 4, "the same on the ledger-hot path, where workers wait for one lock")
	flag.StringVar(&o.kzhost, "kzhost", "bin/kzhost", "the binary to measure")
	flag.StringVar(&o.plugin, "plugin", "bin/decode.wasm", "the module for the plugin path")
	flag.StringVar(&o.ledger, "ledger", "bin/ledger.wasm", "the module for the ledger paths")
	flag.StringVar(&o.settings, "settings", "", "YAML to merge into kzhost.yaml, such as 'outbox: {batch-size: 2000}'")
	flag.StringVar(&o.queueSettings, "queue-settings", "", "YAML to merge into its one queue, such as 'concurrency: 64'")
	flag.Parse()
	return o
}

func runPeer(ctx context.Context, encoded string) error {
	var job peer.Job
	if err := json.Unmarshal([]byte(encoded), &job); err != nil {
		return err
	}
	return job.Run(ctx)
}

func runOnPrivateServers(ctx context.Context, o options) error {
	if min(o.runs, o.count, o.kitWorkers, o.nativeWorkers, o.hotWorkers) < 1 {
		return errors.New("-runs, -count and each number of workers must be at least 1")
	}
	entries, err := choose(o.paths, o.contenders)
	if err != nil {
		return err
	}
	stack, err := devstack.StartWith(ctx, devstack.RabbitMQOptions{},
		devstack.PostgresOptions{Settings: map[string]string{"max_connections": fmt.Sprint(100 + max(o.kitWorkers, o.nativeWorkers, o.hotWorkers))}})
	if err != nil {
		return err
	}
	defer stack.Close()
	s, err := connect(ctx, stack.Broker.URL(), stack.Database.URL())
	if err != nil {
		return err
	}
	defer s.close(ctx)
	return measure(ctx, s, entries, o, os.Stdout)
}

// measure gives the entries their runs in turn, so that a drift in the machine's speed falls on all.
func measure(ctx context.Context, s *servers, entries []entry, o options, out io.Writer) error {
	printSetting(out, s, o)
	results := map[entry][]result{}
	for run := 1; run <= o.runs; run++ {
		for _, e := range entries {
			r, err := runTrial(ctx, s, e, o)
			if err != nil {
				return fmt.Errorf("%s, %s, run %d: %w", e.path, e.contender, run, err)
			}
			fmt.Fprintf(out, "run %d of %d: %-10s %-8s %7.0f msg/s\n", run, o.runs, e.path, e.contender, r.rate)
			results[e] = append(results[e], r)
		}
	}
	return printReport(out, entries, results)
}
