// Package admin is the host's HTTP listener: probes and metrics for anyone, and
// the API and the console for whoever has the token. It decides nothing about
// messages, which is for ops and ingest. Each error that it answers is an RFC 9457 problem.
package admin

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/kzhost/kzhost/internal/health"
)

// How long the requests in flight may take once the server is told to stop.
const drainTime = time.Second

// Options holds what a server is made of.
type Options struct {
	Addr    string
	Board   *health.Board
	Metrics http.Handler
	Host    Host
	Log     *slog.Logger
}

// Server serves the routes of routes.go.
type Server struct {
	opts     Options
	listener net.Listener

	serving    sync.RWMutex  // read-locked by each request
	reading    chan struct{} // holds a token for each long read
	eventBytes *semaphore.Weighted
	status     sharedStatus
	jobs       *jobs
}

// Listen takes the address at once, so that a clash stops the host before it
// has begun any work. Run serves it, and releases it.
func Listen(opts Options) (*Server, error) {
	listener, err := new(net.ListenConfig).Listen(context.Background(), "tcp", opts.Addr)
	if errors.Is(err, syscall.EADDRINUSE) {
		return nil, fmt.Errorf("admin.listen: %s is already in use, perhaps by another kzhost; "+
			"stop that program, or set admin.listen to another port or to false", opts.Addr)
	}
	if err != nil {
		return nil, fmt.Errorf("admin.listen: %w; set it to a host:port of this machine, or to false", err)
	}
	return newServer(opts, listener), nil
}

func newServer(opts Options, listener net.Listener) *Server {
	return &Server{
		opts: opts, listener: listener, jobs: &jobs{host: opts.Host, log: opts.Log},
		reading: make(chan struct{}, maxLongReads), eventBytes: semaphore.NewWeighted(maxEventBytes),
	}
}

// Addr returns the host:port that is listened on.
func (s *Server) Addr() string { return s.listener.Addr().String() }

// Run serves until ctx ends. It returns once no request or job uses the host.
func (s *Server) Run(ctx context.Context) error {
	requests, cutOff := context.WithCancel(context.WithoutCancel(ctx))
	server := &http.Server{
		Handler:        s.handler(),
		BaseContext:    func(net.Listener) context.Context { return requests },
		ReadTimeout:    10 * time.Second,
		WriteTimeout:   writeTime,
		IdleTimeout:    2 * time.Minute,
		MaxHeaderBytes: 64 << 10,
		ErrorLog:       slog.NewLogLogger(s.opts.Log.Handler(), slog.LevelWarn),
	}
	defer func() {
		_ = server.Close() // first, so that a request that is cut off cannot answer as if it had finished
		cutOff()
		s.jobs.close()
		s.serving.Lock()
		defer s.serving.Unlock()
	}()
	var err error
	served := make(chan struct{})
	go func() {
		defer close(served)
		err = server.Serve(s.listener)
	}()
	select {
	case <-served:
		return fmt.Errorf("serve admin.listen: %w", err)
	case <-ctx.Done():
	}
	draining, cancel := context.WithTimeout(requests, drainTime)
	defer cancel()
	_ = server.Shutdown(draining) // Close cuts off whoever outlasts it
	<-served
	return nil
}
