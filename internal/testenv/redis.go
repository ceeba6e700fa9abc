package testenv

import (
	"context"
	"os"
	"path/filepath"
	"strconv"
	"syscall"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/kzhost/kzhost/internal/devstack/daemon"
)

// Redis returns the URL in KZTEST_REDIS_URL, which other tests share, or else
// that of a server for this test alone: one starts in milliseconds.
func Redis(t testing.TB) string {
	t.Helper()
	if url := os.Getenv(redisVariable); url != "" {
		return url
	}
	return StartRedis(t).URL()
}

// RedisServer is a private Redis or Valkey. What it acknowledged survives Kill and Start.
type RedisServer struct{ *daemon.Server }

// StartRedis starts a server for this test alone.
func StartRedis(t testing.TB) *RedisServer {
	t.Helper()
	bin, err := daemon.Package{
		Name:     "valkey",
		Programs: []string{"redis-server"}, // Valkey installs under this name too
		Dirs:     []string{"/opt/homebrew/opt/valkey/bin", "/usr/local/opt/valkey/bin"},
		Install:  "scripts/install.sh valkey",
	}.Locate()
	must(t, err)
	home, err := daemon.NewHome("redis", daemon.AnyUser, 1)
	must(t, err)

	r := &RedisServer{}
	r.Server = &daemon.Server{
		Home: home,
		Command: daemon.Command{
			Path:       filepath.Join(bin, "redis-server"),
			Args:       []string{"--bind", "127.0.0.1", "--port", strconv.Itoa(home.Port(0)), "--save", "", "--appendonly", "yes"},
			KillSignal: syscall.SIGKILL,
		},
		StopSignal: syscall.SIGTERM,
		Ready:      r.ping,
	}
	closeAfter(t, r)
	must(t, r.Start(t.Context()))
	return r
}

// Address returns the server's host and port.
func (r *RedisServer) Address() string { return daemon.Address(r.Home.Port(0)) }

// URL returns the server's URL.
func (r *RedisServer) URL() string { return "redis://" + r.Address() }

// ping is needed because the port opens before the data has loaded.
func (r *RedisServer) ping(ctx context.Context) error {
	if err := daemon.Listening(r.Home.Port(0))(ctx); err != nil {
		return err // the client would log each refused connection
	}
	client := redis.NewClient(&redis.Options{Addr: r.Address()})
	defer client.Close()
	return client.Ping(ctx).Err()
}
