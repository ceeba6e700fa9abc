// Package daemon runs an installed server program as a throw-away child: in a
// private directory, on ports of its own. No child outlives this process.
package daemon

import (
	"context"
	"fmt"
	"net"
	"syscall"
	"time"

	"github.com/kzhost/kzhost/internal/timing"
)

const (
	// startStopTimeout bounds a start or a stop, on however busy a machine.
	startStopTimeout = 3 * time.Minute
	pollInterval     = 25 * time.Millisecond
)

// Server is a Command that serves until it is told to stop, and can start
// again on the same data and ports. It is for one goroutine at a time.
type Server struct {
	Home    *Home
	Command Command
	// StopSignal asks for an orderly shutdown.
	StopSignal syscall.Signal
	// Ready returns nil once the server accepts clients.
	Ready func(context.Context) error

	running *process
}

// Start runs the server and returns when it is ready. The context bounds only that wait.
func (s *Server) Start(ctx context.Context) error {
	if s.running != nil {
		return fmt.Errorf("%s is already running", s.Command.Path)
	}
	var err error
	if s.running, err = s.Home.spawn(s.Command); err != nil {
		return err
	}
	if err := s.awaitReady(ctx); err != nil {
		s.Kill()
		return err
	}
	return nil
}

func (s *Server) awaitReady(ctx context.Context) error {
	limited, cancel := context.WithTimeout(ctx, startStopTimeout)
	defer cancel()
	for {
		err := s.Ready(limited)
		if err == nil {
			return nil
		}
		select {
		case <-s.running.exited:
			return s.running.failure("exited as it started")
		default:
		}
		if !timing.Sleep(limited, pollInterval) {
			if ctx.Err() != nil {
				return ctx.Err()
			}
			return s.running.failure(fmt.Sprintf("is not ready after %s (%v)", startStopTimeout, err))
		}
	}
}

// Stop shuts the server down in good order.
func (s *Server) Stop() error {
	if s.running == nil {
		return nil
	}
	defer s.Kill()
	s.running.signal(s.StopSignal)
	select {
	case <-s.running.exited:
		return nil
	case <-time.After(startStopTimeout):
		return s.running.failure(fmt.Sprintf("has not stopped after %s", startStopTimeout))
	}
}

// Kill ends the server as a crash would.
func (s *Server) Kill() {
	if s.running != nil {
		s.running.signal(s.Command.KillSignal)
		<-s.running.exited
		s.running = nil
	}
}

// Close kills the server and removes its Home.
func (s *Server) Close() error {
	s.Kill()
	return s.Home.Close()
}

// Listening is a Server.Ready for a program that opens its port last.
func Listening(port int) func(context.Context) error {
	return func(ctx context.Context) error {
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", Address(port))
		if err != nil {
			return err
		}
		return conn.Close()
	}
}
