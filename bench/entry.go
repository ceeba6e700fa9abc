package main

import (
	"fmt"
	"slices"
	"strings"

	"github.com/kzhost/kzhost/bench/peer"
)

// path is a job to be timed.
type path string

const (
	relay     path = "relay"
	webhook   path = "webhook"
	plugin    path = "plugin"
	ledger    path = "ledger"
	ledgerHot path = "ledger-hot"
)

func (p path) credits() bool { return p == ledger || p == ledgerHot }

// contender is who does the job.
type contender string

const (
	kzhost  contender = "kzhost"
	kit     contender = "kit"
	native  contender = "native"
	ceiling contender = "ceiling"
)

// entry is one line of the report.
type entry struct {
	path      path
	contender contender
	program   peer.Program // none for kzhost
}

func allEntries() []entry {
	return []entry{
		{relay, kzhost, ""},
		{relay, kit, peer.KitRelay},
		{relay, ceiling, peer.PublishCeiling},
		{webhook, kzhost, ""},
		{webhook, kit, peer.KitConsumer},
		{webhook, ceiling, peer.ConsumeCeiling},
		{plugin, kzhost, ""},
		{ledger, kzhost, ""},
		{ledger, native, peer.NativeLedger},
		{ledgerHot, kzhost, ""},
		{ledgerHot, native, peer.NativeLedger},
	}
}

// target is how many times a rival's rate kzhost is meant to reach on a path.
type target struct {
	path  path
	rival contender
	ratio float64
}

func allTargets() []target {
	return []target{{relay, kit, 3}, {webhook, kit, 2.5}, {ledger, native, 2}, {ledgerHot, native, 2}}
}

// choose returns the entries that two comma-separated lists name.
func choose(pathList, contenderList string) ([]entry, error) {
	paths, err := parseList(pathList, relay, webhook, plugin, ledger, ledgerHot)
	if err != nil {
		return nil, fmt.Errorf("-paths: %w", err)
	}
	contenders, err := parseList(contenderList, kzhost, kit, native, ceiling)
	if err != nil {
		return nil, fmt.Errorf("-contenders: %w", err)
	}
	entries := slices.DeleteFunc(allEntries(), func(e entry) bool {
		return !slices.Contains(paths, e.path) || !slices.Contains(contenders, e.contender)
	})
	if len(entries) == 0 {
		return nil, fmt.Errorf("none of the contenders %s runs any of the paths %s", contenderList, pathList)
	}
	return entries, nil
}

func parseList[Name ~string](list string, known ...Name) ([]Name, error) {
	var names []Name
	for name := range strings.SplitSeq(list, ",") {
		if !slices.Contains(known, Name(name)) {
			return nil, fmt.Errorf("%q is not one of %v", name, known)
		}
		names = append(names, Name(name))
	}
	return names, nil
}
