package broker

import (
	"context"
	"net"
	"sync"
	"time"
)

// MaxHeldBytes is how much of its unacked bodies a subscription holds before it
// stops reading. A prefetch counts messages, and RabbitMQ has none in bytes.
const MaxHeldBytes = 64 << 20

// resumeTimeout replaces a heartbeat deadline that passed while we were not reading.
const resumeTimeout = 15 * time.Second

// socket is a TCP connection that ends with a context, and that pushes back on
// the broker while too many delivered bytes are held.
type socket struct {
	net.Conn
	detach func() bool

	mu        sync.Mutex
	roomMade  sync.Cond
	held      int
	unlimited bool
}

func newSocket(ctx context.Context, conn net.Conn) *socket {
	s := &socket{Conn: conn}
	s.roomMade.L = &s.mu
	s.detach = context.AfterFunc(ctx, func() { _ = s.shut() })
	return s
}

func (s *socket) Read(p []byte) (int, error) {
	s.mu.Lock()
	waited := false
	for s.held > MaxHeldBytes && !s.unlimited {
		s.roomMade.Wait()
		waited = true
	}
	s.mu.Unlock()
	if waited {
		_ = s.SetReadDeadline(time.Now().Add(resumeTimeout))
	}
	return s.Conn.Read(p)
}

// hold counts n more bytes as held, or fewer if n is negative.
func (s *socket) hold(n int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.held += n
	s.roomMade.Signal()
}

func (s *socket) holding() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.held
}

func (s *socket) liftLimit() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.unlimited = true
	s.roomMade.Signal()
}

func (s *socket) Close() error {
	s.detach()
	return s.shut()
}

func (s *socket) shut() error {
	s.liftLimit()
	return s.Conn.Close()
}
