package main

import (
	"fmt"
	"io"
	"math"
	"runtime"
	"slices"
	"text/tabwriter"

	"github.com/google/uuid"

	"github.com/kzhost/kzhost/bench/peer"
)

func printSetting(out io.Writer, s *servers, o options) {
	fmt.Fprintf(out, "%d messages, events of %d bytes; RabbitMQ %s, PostgreSQL %s; %s, %s/%s, %d cores\n",
		o.count, len(peer.Body(uuid.Nil.String(), 0)),
		s.broker.Properties["version"], s.database.PgConn().ParameterStatus("server_version"),
		runtime.Version(), runtime.GOOS, runtime.GOARCH, runtime.NumCPU())
	if o.settings+o.queueSettings != "" {
		fmt.Fprintln(out, "kzhost is not on its default settings:", o.settings, o.queueSettings)
	}
	fmt.Fprintln(out)
}

// printReport prints the medians, and then kzhost's rate against its rivals'.
func printReport(out io.Writer, entries []entry, results map[entry][]result) error {
	table := tabwriter.NewWriter(out, 0, 0, 3, ' ', tabwriter.AlignRight)
	fmt.Fprintln(table, "\npath\tcontender\tmsg/s\trange\town CPU, ms/1,000\tpeak MiB\t")
	medianRates := map[path]map[contender]float64{}
	for _, e := range entries {
		var rates, cpu, memory []float64
		for _, r := range results[e] {
			rates, cpu, memory = append(rates, r.rate), append(cpu, r.cpu), append(memory, r.peakMiB)
		}
		if medianRates[e.path] == nil {
			medianRates[e.path] = map[contender]float64{}
		}
		medianRates[e.path][e.contender] = median(rates)
		fmt.Fprintf(table, "%s\t%s\t%.0f\t%.0f-%.0f\t%.0f\t%.0f\t\n",
			e.path, e.contender, median(rates), slices.Min(rates), slices.Max(rates), median(cpu), median(memory))
	}
	if err := table.Flush(); err != nil {
		return err
	}

	fmt.Fprintln(out)
	for _, t := range allTargets() {
		ours, theirs := medianRates[t.path][kzhost], medianRates[t.path][t.rival]
		if ours == 0 || theirs == 0 {
			continue
		}
		ratio := math.Floor(ours/theirs*100) / 100 // so that a miss never prints as the target
		verdict := "met"
		if ratio < t.ratio {
			verdict = "MISSED"
		}
		fmt.Fprintf(out, "%s: kzhost is %.2fx %s; the target of %gx is %s\n", t.path, ratio, t.rival, t.ratio, verdict)
	}
	return nil
}

func median(values []float64) float64 {
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}
