package testenv

import (
	"io"
	"testing"

	"github.com/kzhost/kzhost/internal/devstack"
)

const clusterSize = 3

// StartRabbitMQ starts a node for this test alone. That takes seconds; a test
// that neither breaks nor configures the broker wants Broker.
func StartRabbitMQ(t testing.TB, options devstack.RabbitMQOptions) *devstack.RabbitMQ {
	t.Helper()
	node, err := devstack.StartRabbitMQ(t.Context(), options)
	must(t, err)
	closeAfter(t, node)
	return node
}

// StartCluster starts three RabbitMQ nodes as one cluster, for this test alone.
func StartCluster(t testing.TB, options devstack.RabbitMQOptions) []*devstack.RabbitMQ {
	t.Helper()
	nodes := make([]*devstack.RabbitMQ, clusterSize)
	for i := range nodes {
		nodes[i] = StartRabbitMQ(t, options)
		options.Join = nodes[0]
	}
	return nodes
}

// StartPostgres starts a server for this test alone.
func StartPostgres(t testing.TB, options devstack.PostgresOptions) *devstack.Postgres {
	t.Helper()
	server, err := devstack.StartPostgres(t.Context(), options)
	must(t, err)
	closeAfter(t, server)
	return server
}

func closeAfter(t testing.TB, server io.Closer) {
	t.Cleanup(func() { must(t, server.Close()) })
}
