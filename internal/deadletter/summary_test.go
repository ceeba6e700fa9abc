package deadletter

import (
	"fmt"
	"testing"
)

func TestASummaryIsBoundedAndStillCountsEveryLetter(t *testing.T) {
	var s Summary
	places := map[string]int{}
	for i := range 20 * maxGroups {
		s.add(Letter{Group: fmt.Sprint(i % (2 * maxGroups)), Type: fmt.Sprint(i)}, places)
	}
	if len(s.Groups) != maxGroups || len(places) != maxGroups || s.Ungrouped != 10*maxGroups {
		t.Errorf("%d groups, and %d letters in none", len(s.Groups), s.Ungrouped)
	}
	if g := s.Groups[0]; g.Count != 10 || len(g.Types) != maxGroupTypes {
		t.Errorf("got %+v", g)
	}
}
