package throttle

import (
	"slices"
	"sort"
	"time"
)

// line holds tickets in the order of their ranks.
type line struct {
	tickets []*Ticket
	weight  int
}

func (l *line) join(t *Ticket, rank time.Time) {
	t.line, t.rank = l, rank
	l.weight += t.Weight
	l.tickets = slices.Insert(l.tickets, sort.Search(len(l.tickets), func(i int) bool { return l.tickets[i].rank.After(rank) }), t)
}

// leave takes the ticket out of its line, if it is in one.
func (t *Ticket) leave() {
	l := t.line
	switch {
	case l == nil:
		return
	case l.tickets[0] == t:
		l.tickets[0], l.tickets = nil, l.tickets[1:]
	default:
		i := sort.Search(len(l.tickets), func(i int) bool { return !l.tickets[i].rank.Before(t.rank) })
		i += slices.Index(l.tickets[i:], t)
		l.tickets = slices.Delete(l.tickets, i, i+1)
	}
	l.weight -= t.Weight
	t.line = nil
}

func (l *line) oldest() *Ticket {
	if len(l.tickets) == 0 {
		return nil
	}
	return l.tickets[0]
}

func (l *line) newest() *Ticket {
	if len(l.tickets) == 0 {
		return nil
	}
	return l.tickets[len(l.tickets)-1]
}
