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
	relay   path = "relay"
	webhook path = "webhook"
	plugin  path = "plugin"
)

// contender is who does the job.
type contender string

const (
	kzhost  contender = "kzhost"
	kit     contender = "kit"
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
	}
}

// target returns how many times the kit's rate kzhost is meant to reach.
func (p path) target() float64 {
	return map[path]float64{relay: 3, webhook: 2.5}[p]
}

// choose returns the entries that two comma-separated lists name.
func choose(pathList, contenderList string) ([]entry, error) {
	paths, err := parseList(pathList, relay, webhook, plugin)
	if err != nil {
		return nil, fmt.Errorf("-paths: %w", err)
	}
	contenders, err := parseList(contenderList, kzhost, kit, ceiling)
	if err != nil {
		return nil, fmt.Errorf("-contenders: %w", err)
	}
	entries := slices.DeleteFunc(allEntries(), func(e entry) bool {
		return !slices.Contains(paths, e.path) || !slices.Contains(contenders, e.contender)
	})
	if len(entries) == 0 {
		return nil, fmt.Errorf("only %s runs the %s path", kzhost, plugin)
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
