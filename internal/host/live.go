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

// live gives the admin API safe access to the running generation, which a reload may replace.
type live struct {
	board    *health.Board
	retiring sync.WaitGroup

	mu       sync.Mutex
	current  *generation
	incoming []*queue // during a swap
	api      *apiClients
	paused   map[string]bool // queues that an operator has paused; a reload keeps them so
}

// apiClients is what the API's requests work with, for one reading of the file. A request such as a
// long replay can outlast a reload, so the clients close only when their last user is done.
type apiClients struct {
	operator  *ops.Operator
	publisher *ingest.Publisher
	users     sync.WaitGroup
}

func newAPIClients(cfg *config.Config) *apiClients {
	return &apiClients{operator: ops.NewHostOperator(cfg), publisher: ingest.NewPublisher(cfg)}
}

func (c *apiClients) closeWhenUnused() {
	c.users.Wait()
	c.operator.Close()
	c.publisher.Close()
}

func newLive(cfg *config.Config, board *health.Board) *live {
	return &live{board: board, current: &generation{cfg: cfg}, api: newAPIClients(cfg), paused: map[string]bool{}}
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
		l.retiring.Go(l.api.closeWhenUnused)
		l.api = newAPIClients(next.cfg)
	}
	l.api.publisher.UseContracts(next.contracts)
	l.current, l.incoming = next, nil
}

func (l *live) close() {
	l.retiring.Go(l.api.closeWhenUnused)
	l.retiring.Wait()
}

// Operator implements admin.Host.
func (l *live) Operator() (operator *ops.Operator, done func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.api.users.Add(1)
	return l.api.operator, l.api.users.Done
}

// Publisher implements admin.Host.
func (l *live) Publisher() (publisher *ingest.Publisher, done func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.api.users.Add(1)
	return l.api.publisher, l.api.users.Done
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
