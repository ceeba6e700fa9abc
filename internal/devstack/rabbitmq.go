package devstack

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"path/filepath"
	"syscall"

	"github.com/kzhost/kzhost/internal/devstack/daemon"
)

// The ports of a node's home.
const (
	amqpPort = iota
	managementPort
	distributionPort
	epmdPort
	rabbitMQPorts
)

// RabbitMQOptions are the departures from a stock node.
type RabbitMQOptions struct {
	// Settings are keys of the rabbit application, as in advanced.config, with
	// Erlang terms for values: {"consumer_timeout": "2000", "channel_tick_interval": "500"}.
	Settings map[string]string
	// Management turns on the HTTP API, without message rates.
	Management bool
	TLS        *TLS
	// RequireClientCert refuses a TLS client that has no certificate from TLS.CA.
	RequireClientCert bool
	// Join makes this a node of that one's cluster. Close that one last.
	Join *RabbitMQ
}

// RabbitMQ is a private RabbitMQ node. Start follows Kill or Stop, on the same data and ports.
//
// A node that is killed just after a quorum queue was declared brings that queue
// back empty, confirmed messages notwithstanding. Let a new queue age two seconds first.
type RabbitMQ struct {
	*daemon.Server
	options RabbitMQOptions
	cluster *erlangCluster
}

// erlangCluster is what nodes must share to find and trust each other.
type erlangCluster struct {
	epmd             *daemon.Server
	cookie, password string
}

// StartRabbitMQ creates a node and starts it.
func StartRabbitMQ(ctx context.Context, options RabbitMQOptions) (*RabbitMQ, error) {
	bin, err := daemon.Package{
		Name:     "rabbitmq",
		Programs: []string{"rabbitmq-server", "rabbitmqctl"},
		Dirs:     []string{"/usr/lib/rabbitmq/bin", "/opt/homebrew/opt/rabbitmq/sbin", "/usr/local/opt/rabbitmq/sbin"},
		Install:  "apt-get install rabbitmq-server, brew install rabbitmq, or rabbitmq-server from conda-forge",
	}.Locate()
	if err != nil {
		return nil, err
	}
	home, err := daemon.NewHome("rabbitmq", daemon.AnyUser, rabbitMQPorts)
	if err != nil {
		return nil, err
	}
	r := &RabbitMQ{
		Server:  &daemon.Server{Home: home, StopSignal: syscall.SIGTERM, Ready: daemon.Listening(home.Port(amqpPort))},
		options: options,
	}
	if err := r.boot(ctx, bin); err != nil {
		return nil, errors.Join(fmt.Errorf("starting RabbitMQ: %w", err), r.Close())
	}
	return r, nil
}

func (r *RabbitMQ) boot(ctx context.Context, bin string) error {
	if r.options.Join != nil {
		r.cluster = r.options.Join.cluster
	} else {
		epmd, err := startEpmd(ctx, r.Home, bin)
		if err != nil {
			return err
		}
		r.cluster = &erlangCluster{epmd: epmd, cookie: rand.Text(), password: newPassword()}
	}
	files, err := r.files()
	if err != nil {
		return err
	}
	if err := r.Home.Write(files); err != nil {
		return err
	}
	r.Command = daemon.Command{Path: filepath.Join(bin, "rabbitmq-server"), Env: r.environment(), KillSignal: syscall.SIGKILL}
	return r.Start(ctx)
}

// startEpmd runs Erlang's port mapper as our child. Left to Erlang, it would detach and stay.
func startEpmd(ctx context.Context, home *daemon.Home, rabbitMQBin string) (*daemon.Server, error) {
	bin, err := daemon.Package{
		Name:     "erlang",
		Programs: []string{"epmd"},
		Dirs:     []string{rabbitMQBin, "/opt/homebrew/opt/erlang*/bin", "/usr/local/opt/erlang*/bin"},
		Install:  "it is part of Erlang, which RabbitMQ runs on",
	}.Locate()
	if err != nil {
		return nil, err
	}
	epmd := &daemon.Server{
		Home: home,
		Command: daemon.Command{
			Path:       filepath.Join(bin, "epmd"),
			Args:       []string{"-address", "127.0.0.1", "-port", fmt.Sprint(home.Port(epmdPort))},
			KillSignal: syscall.SIGKILL,
		},
		Ready: daemon.Listening(home.Port(epmdPort)),
	}
	return epmd, epmd.Start(ctx)
}

// Close ends the node and removes its data.
func (r *RabbitMQ) Close() error {
	r.Kill()
	if r.options.Join == nil && r.cluster != nil {
		r.cluster.epmd.Kill()
	}
	return r.Home.Close()
}

// Address returns the host and port of the AMQP listener.
func (r *RabbitMQ) Address() string { return daemon.Address(r.Home.Port(amqpPort)) }

// URL returns an administrator's URL for the default vhost.
func (r *RabbitMQ) URL() string {
	scheme := "amqp"
	if r.options.TLS != nil {
		scheme = "amqps"
	}
	return fmt.Sprintf("%s://%s:%s@%s/", scheme, user, r.cluster.password, r.Address())
}

// ManagementURL returns the root of the HTTP API, with credentials. It needs the Management option.
func (r *RabbitMQ) ManagementURL() string {
	return fmt.Sprintf("http://%s:%s@%s", user, r.cluster.password, daemon.Address(r.Home.Port(managementPort)))
}

// Node returns the node's Erlang name, as rabbitmqctl prints it.
func (r *RabbitMQ) Node() string { return fmt.Sprintf("rabbit-%d@localhost", r.Home.Port(amqpPort)) }

// Ctl runs rabbitmqctl on this node and returns its output. It costs about a second of CPU.
func (r *RabbitMQ) Ctl(ctx context.Context, args ...string) (string, error) {
	ctl := r.Command
	ctl.Path = filepath.Join(filepath.Dir(ctl.Path), "rabbitmqctl")
	ctl.Args = append([]string{"--quiet"}, args...)
	return r.Home.Run(ctx, ctl)
}
