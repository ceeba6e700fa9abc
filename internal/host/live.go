package host

import (
	"slices"
	"sync"
	"time"

	"github.com/kzhost/kzhost/internal/admin"
	"github.com/kzhost/kzhost/internal/config"
	"github.com/kzhost/kzhost/internal/health"
	"github.com/kzhost/kzhost/internal/ingest"
	"github.com/kzhost/kzhost/internal/ops"
)

// live gives the admin API safe access to the running generation, which a reload may replace at any
// moment.
type live struct {
	board    *health.Board
	retiring sync.WaitGroup

	mu        sync.Mutex
	current   *generation
	incoming  []*queue // during a swap
	operator  *ops.Operator
	publisher *ingest.Publisher
	users     *sync.WaitGroup // of those two
	paused    map[string]bool // queues that an operator has paused; a reload keeps them so
}

func newLive(cfg *config.Config, board *health.Board) *live {
	return &live{board: board, current: &generation{cfg: cfg}, operator: ops.NewHostOperator(cfg), publisher: ingest.NewPublisher(cfg), users: &sync.WaitGroup{}, paused: map[string]bool{}}
}

func (l *live) generation() *generation {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.current
}

// expect is called before a swap. It pauses the queues of next that an operator has paused, before
// their consumers start, and lets SetPaused reach them while the swap is under way.
func (l *live) expect(next *generation) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.incoming = next.queues
	for _, q := range next.queues {
		q.consumer.SetPaused(l.paused[q.settings.Name])
	}
}

func (l *live) set(next *generation) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if next.cfg != l.current.cfg {
		l.retireOperator()
		l.operator, l.publisher, l.users = ops.NewHostOperator(next.cfg), ingest.NewPublisher(next.cfg), &sync.WaitGroup{}
	}
	l.publisher.UseContracts(next.contracts)
	l.current, l.incoming = next, nil
}

// retireOperator closes the operator and the publisher once their work, such as a long replay, has ended.
func (l *live) retireOperator() {
	operator, publisher, users := l.operator, l.publisher, l.users
	l.retiring.Go(func() {
		users.Wait()
		operator.Close()
		publisher.Close()
	})
}

func (l *live) close() {
	l.retireOperator()
	l.retiring.Wait()
}

// Operator implements admin.Host.
func (l *live) Operator() (operator *ops.Operator, done func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.users.Add(1)
	return l.operator, l.users.Done
}

// Publisher implements admin.Host.
func (l *live) Publisher() (publisher *ingest.Publisher, done func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.users.Add(1)
	return l.publisher, l.users.Done
}

// SetPaused implements admin.Host.
func (l *live) SetPaused(name string, paused bool) (found bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, q := range slices.Concat(l.current.queues, l.incoming) {
		if q.settings.Name == name {
			l.paused[name], found = paused, true
			q.consumer.SetPaused(paused)
		}
	}
	return found
}

// Activity implements admin.Host.
func (l *live) Activity() admin.Activity {
	current := l.generation()
	a := admin.Activity{At: time.Now(), Down: l.board.Down()}
	for _, r := range current.relays {
		a.Relays = append(a.Relays, admin.RelayActivity{Table: r.recipe.table.Name.String(), Published: r.relay.Published()})
	}
	for _, q := range current.queues {
		a.Queues = append(a.Queues, q.consumer.Activity())
	}
	return a
}
