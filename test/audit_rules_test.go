package test

import (
	"strings"
	"testing"
	"time"
)

func TestAuditFindsEachBrokenPromise(t *testing.T) {
	t.Parallel()
	at := func(second int) time.Time { return time.Unix(int64(second), 0) }
	ran := func(host string, from, to, status int) call {
		return call{id: "a", host: host, began: at(from), ended: at(to), status: status}
	}
	doneAt := func(second int) map[string]time.Time { return map[string]time.Time{"a": at(second)} }
	a := set{"a": true}
	twice := []call{ran("one", 10, 11, 200), ran("two", 20, 21, 200)}
	interrupted := func(host string, s span) map[string][]span { return map[string][]span{host: {s}} }

	for name, tc := range map[string]struct {
		history history
		want    string // in the only fault; empty for none
	}{
		"handled":             {history{committed: a, webhook: true, calls: twice[:1], done: doneAt(12)}, ""},
		"handled by a plugin": {history{committed: a, done: doneAt(12)}, ""},
		"dead-lettered":       {history{committed: a, dead: a}, ""},
		"pending":             {history{committed: a, pending: a}, "never published"},
		"retried":             {history{committed: a, calls: []call{ran("one", 1, 2, 500), ran("one", 3, 4, 200)}}, ""},
		"vanished":            {history{committed: a}, "is lost"},
		"only failed":         {history{committed: a, calls: []call{ran("one", 1, 2, 500)}}, "is lost"},
		"done without a 2xx":  {history{committed: a, webhook: true, done: doneAt(12)}, "no call for it succeeded"},
		"rolled back, called": {history{rolledBack: a, calls: twice[:1]}, "rolled back"},
		"rolled back, done":   {history{rolledBack: a, done: doneAt(12)}, "rolled back"},
		"rolled back, dead":   {history{rolledBack: a, dead: a}, "rolled back"},
		"overlapping":         {history{calls: []call{ran("one", 1, 5, noAnswer), ran("two", 4, 6, 200)}}, "was open"},
		"never hung up":       {history{calls: []call{{id: "a", began: at(1)}, ran("two", 4, 6, 200)}}, "was open"},
		"repeated":            {history{calls: twice, done: doneAt(22)}, "neither killed nor frozen"},

		"killed before the completion": {history{calls: twice, done: doneAt(22), interruptions: interrupted("one", span{from: at(12)})}, ""},
		"killed after the completion":  {history{calls: twice, done: doneAt(12), interruptions: interrupted("one", span{from: at(13)})}, "after its completion"},
		"killed after the repeat":      {history{calls: twice, interruptions: interrupted("one", span{from: at(30)})}, "neither killed"},
		"another host killed":          {history{calls: twice, interruptions: interrupted("two", span{from: at(12)})}, "neither killed"},
		"thawed before the call":       {history{calls: twice, interruptions: interrupted("one", span{at(1), at(2)})}, "neither killed"},
	} {
		got := tc.history.brokenPromises()
		if tc.want == "" && len(got) > 0 || tc.want != "" && (len(got) != 1 || !strings.Contains(got[0], tc.want)) {
			t.Errorf("%s: the audit found %q, want %q", name, got, tc.want)
		}
	}
}
