// Package compat compares JSON Schemas: a producer's with what its consumers expect, and a
// schema with its earlier self. It passes a pair only on a proof that they fit. What it can
// neither prove nor refute with an example is reported as undecided.
//
// Throughout, "have" is the schema that a body is known to pass, and "want" is the one that it
// must pass too. The prover splits the values of have into shapes, and shows each rule of want
// for each shape. A rule that it cannot show is a gap, for which it then looks for an example.
package compat

import (
	"errors"

	"github.com/kzhost/kzhost/internal/config"
	"github.com/kzhost/kzhost/internal/contract"
)

// Report is the result of Check.
type Report struct {
	Valid     bool              `json:"valid"`
	Contracts int               `json:"contracts"`
	Consumers int               `json:"consumers"` // queues whose expectations were compared
	Findings  contract.Findings `json:"findings"`
}

// Check checks that the schemas are valid and give each queue what it
// expects. Given a folder of their earlier state, it checks the changes too.
func Check(cfg *config.Config, against string) (Report, error) {
	report := Report{Findings: contract.Findings{}}
	if cfg.Contracts.Dir == "" {
		return report, errors.New(cfg.Path + " has no contracts.dir; set it to a folder of <routing key>.v<version>.json files")
	}
	load := func(dir string) (*contract.Set, contract.Findings) {
		set, err := contract.Load(config.Contracts{Dir: dir, IgnoreFormats: cfg.Contracts.IgnoreFormats})
		found, _ := errors.AsType[contract.Findings](err)
		return set, found
	}
	contracts, found := load(cfg.Contracts.Dir)
	if contracts != nil {
		report.Contracts = contracts.Len()
	}
	report.Findings = append(report.Findings, found...)

	for _, q := range cfg.Queues {
		if q.Expects == "" {
			continue
		}
		expected, found := load(q.Expects)
		if contracts != nil && expected != nil {
			found = append(satisfies(contracts, expected), surprises(contracts, expected, q, cfg.Exchanges)...)
			report.Consumers++
		}
		for _, f := range found {
			f.Queue = q.Name
			report.Findings = append(report.Findings, f)
		}
	}
	if against != "" {
		earlier, found := load(against)
		if contracts != nil && earlier != nil {
			found = succeeds(contracts, earlier)
		}
		report.Findings = append(report.Findings, found...)
	}
	report.Valid = len(report.Findings) == 0
	return report, nil
}
