//go:build faults

package testenv_test

import (
	"net/url"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/kzhost/kzhost/internal/devstack"
	"github.com/kzhost/kzhost/internal/testenv"
)

func TestRabbitMQKeepsSettingsAndMessagesThroughRestarts(t *testing.T) {
	node := testenv.StartRabbitMQ(t, devstack.RabbitMQOptions{Settings: map[string]string{"channel_tick_interval": "321"}})
	ch := channel(t, node.URL())
	declareQuorum(t, ch)
	if !publish(t, ch) {
		t.Fatal("the message was refused")
	}

	must(t, node.Stop())
	must(t, node.Start(t.Context()))
	node.Kill()
	must(t, node.Start(t.Context()))

	expectOneMessage(t, node.URL())
	if got, err := node.Ctl(t.Context(), "eval", "application:get_env(rabbit, channel_tick_interval)."); !strings.Contains(got, "{ok,321}") {
		t.Errorf("the setting is %q, %v", got, err)
	}
}

func TestClusterOutlivesItsFirstNode(t *testing.T) {
	nodes := testenv.StartCluster(t, devstack.RabbitMQOptions{})
	ch := channel(t, nodes[0].URL())
	declareQuorum(t, ch)
	if !publish(t, ch) {
		t.Fatal("the message was refused")
	}
	nodes[0].Kill()
	expectOneMessage(t, nodes[2].URL())
}

func TestServersSpeakTLS(t *testing.T) {
	files := testenv.Certificates(t)

	database := testenv.StartPostgres(t, devstack.PostgresOptions{TLS: files})
	if got := queryText(t, database.URL(), "SELECT ssl::text FROM pg_stat_ssl WHERE pid = pg_backend_pid()"); got != "true" {
		t.Errorf("ssl = %s", got)
	}

	broker := testenv.StartRabbitMQ(t, devstack.RabbitMQOptions{TLS: files, RequireClientCert: true})
	query := url.Values{"cacertfile": {files.CA}}
	if conn, err := amqp.Dial(broker.URL() + "?" + query.Encode()); err == nil {
		conn.Close()
		t.Error("the broker accepted a client with no certificate")
	}
	query.Set("certfile", files.Cert)
	query.Set("keyfile", files.Key)
	channel(t, broker.URL()+"?"+query.Encode())
}

func TestPostgresKeepsCommitsThroughKill(t *testing.T) {
	server := testenv.StartPostgres(t, devstack.PostgresOptions{})
	queryText(t, server.URL(), "SELECT lo_from_bytea(4242, 'kept')::text")
	server.Kill()
	must(t, server.Start(t.Context()))
	if got := queryText(t, server.URL(), "SELECT encode(lo_get(4242), 'escape')"); got != "kept" {
		t.Errorf("after the restart: %q", got)
	}
	must(t, server.Stop())
}

func TestPgBouncerKeepsTheSchema(t *testing.T) {
	direct := testenv.Database(t)
	pooled := testenv.StartPgBouncer(t, direct).URL()
	const query = "SELECT current_schema()::text"
	if got, want := queryText(t, pooled, query), queryText(t, direct, query); got != want {
		t.Errorf("schema %q, want %q", got, want)
	}
}

func declareQuorum(t *testing.T, ch *amqp.Channel) {
	t.Helper()
	_, err := ch.QueueDeclare("q", true, false, false, false, amqp.Table{"x-queue-type": "quorum"})
	must(t, err)
}

func expectOneMessage(t *testing.T, brokerURL string) {
	t.Helper()
	eventually(t, "the queue has a leader and its message", func() bool {
		queue, err := channel(t, brokerURL).QueueDeclarePassive("q", true, false, false, false, nil)
		return err == nil && queue.Messages == 1
	})
}
