// Package testenv gives each test its own vhost and schema on one shared pair of
// servers, and private servers to a test that breaks them. A server that cannot
// be had fails the test.
//
// The shared servers are those that KZTEST_BROKER_URL, KZTEST_MANAGEMENT_URL and
// KZTEST_DATABASE_URL name. When none is set, Main starts a pair for the package.
package testenv

import (
	"context"
	"crypto/rand"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/kzhost/kzhost/internal/devstack"
)

const (
	brokerVariable     = "KZTEST_BROKER_URL"
	managementVariable = "KZTEST_MANAGEMENT_URL"
	databaseVariable   = "KZTEST_DATABASE_URL"
	redisVariable      = "KZTEST_REDIS_URL"

	// patience bounds one request to a shared server.
	patience = 2 * time.Minute
)

// Suite is something to run that gives an exit code, such as a *testing.M.
type Suite interface{ Run() int }

// Main is the body of a TestMain: it runs the tests with the shared servers, and exits.
func Main(m Suite) { os.Exit(WithServers(m).Run()) }

// WithServers is Main for libraries that want to run the suite themselves, as
// testscript.Main and goleak.VerifyTestMain do.
func WithServers(m Suite) Suite { return withServers{m} }

type withServers struct{ suite Suite }

func (w withServers) Run() int {
	if os.Getenv(brokerVariable)+os.Getenv(managementVariable)+os.Getenv(databaseVariable) != "" {
		return w.suite.Run()
	}
	stack, err := devstack.StartWith(context.Background(),
		devstack.RabbitMQOptions{Management: true},
		devstack.PostgresOptions{Settings: map[string]string{"max_connections": "1000"}})
	if err != nil {
		fmt.Fprintln(os.Stderr, "testenv:", err)
		return 1
	}
	defer stack.Close()

	for variable, url := range map[string]string{
		brokerVariable:     stack.Broker.URL(),
		managementVariable: stack.Broker.ManagementURL(),
		databaseVariable:   stack.Database.URL(),
	} {
		if err := os.Setenv(variable, url); err != nil {
			fmt.Fprintln(os.Stderr, "testenv:", err)
			return 1
		}
	}
	return w.suite.Run()
}

// shared returns the URL of a shared server.
func shared(t testing.TB, variable string) string {
	t.Helper()
	url := os.Getenv(variable)
	if url == "" {
		t.Fatalf("%s is not set: call testenv.Main from TestMain, and set all or none of %s, %s and %s",
			variable, brokerVariable, managementVariable, databaseVariable)
	}
	return url
}

// freshName returns a name for a vhost or a schema that needs no quoting.
func freshName() string { return "test_" + strings.ToLower(rand.Text()[:16]) }

// requestContext outlives t.Context, which has ended by the time of a cleanup.
func requestContext(t testing.TB) (context.Context, context.CancelFunc) {
	return context.WithTimeout(context.WithoutCancel(t.Context()), patience)
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
