package devstack_test

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/kzhost/kzhost/internal/devstack"
)

const ownerVariable = "DEVSTACK_TEST_OWNER"

func TestMain(m *testing.M) {
	if os.Getenv(ownerVariable) == "" {
		os.Exit(m.Run())
	}
	fmt.Println(own())
}

// own is a process like `kzhost dev`: it starts a stack, and still needs it after Ctrl-C.
func own() error {
	interrupts := make(chan os.Signal, 1)
	signal.Notify(interrupts, os.Interrupt)
	ctx := context.Background()
	stack, err := devstack.Start(ctx)
	if err != nil {
		return err
	}
	defer stack.Close()
	fmt.Println("started")

	<-interrupts
	database, err := pgconn.Connect(ctx, stack.Database.URL())
	if err != nil {
		return err
	}
	defer database.Close(ctx)
	broker, err := amqp.Dial(stack.Broker.URL())
	if err != nil {
		return err
	}
	defer broker.Close()
	fmt.Println("draining")
	_, err = os.Stdin.Read(make([]byte, 1))
	return err
}

func TestServersSurviveCtrlCButNotTheirOwner(t *testing.T) {
	dir := sharedTempDir(t)
	owner := exec.CommandContext(t.Context(), os.Args[0])
	owner.Env = append(os.Environ(), ownerVariable+"=1", "TMPDIR="+dir)
	owner.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	_, err := owner.StdinPipe()
	must(t, err)
	stdout, err := owner.StdoutPipe()
	must(t, err)
	must(t, owner.Start())
	lines := bufio.NewScanner(stdout)
	expect := func(want string) {
		t.Helper()
		if lines.Scan(); lines.Text() != want {
			t.Fatalf("the owner said %q, want %q", lines.Text(), want)
		}
	}

	expect("started")
	must(t, syscall.Kill(-owner.Process.Pid, syscall.SIGINT)) // as a terminal does
	expect("draining")
	if left := strings.Join(leftovers(t, dir), "\n"); !strings.Contains(left, "epmd") {
		t.Fatalf("the running servers are not seen among:\n%s", left)
	}

	must(t, owner.Process.Kill())
	_ = owner.Wait() // killed
	expectNoLeftovers(t, dir)
}

func TestFailedStartQuotesTheServerAndLeavesNothing(t *testing.T) {
	dir := sharedTempDir(t)
	t.Setenv("TMPDIR", dir)
	_, err := devstack.StartWith(t.Context(), devstack.RabbitMQOptions{},
		devstack.PostgresOptions{Settings: map[string]string{"no_such_setting": "1"}})
	if err == nil || !strings.Contains(err.Error(), `unrecognized configuration parameter "no_such_setting"`) {
		t.Errorf("got %v, want PostgreSQL's complaint", err)
	}
	expectNoLeftovers(t, dir)
}

func TestInterruptedStartLeavesNothing(t *testing.T) {
	dir := sharedTempDir(t)
	t.Setenv("TMPDIR", dir)
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := devstack.Start(ctx); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v, want the context's error", err)
	}
	expectNoLeftovers(t, dir)
}

// sharedTempDir returns a directory that the unprivileged user can enter too.
func sharedTempDir(t *testing.T) string {
	t.Helper()
	dir := t.TempDir()
	must(t, os.Chmod(filepath.Dir(dir), 0o755))
	return dir
}

func expectNoLeftovers(t *testing.T, dir string) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); len(leftovers(t, dir)) > 0; time.Sleep(100 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("left behind:\n%s", strings.Join(leftovers(t, dir), "\n"))
		}
	}
}

// leftovers lists the files in dir, and the processes that work in it or have it in their environment.
func leftovers(t *testing.T, dir string) []string {
	t.Helper()
	found, err := filepath.Glob(filepath.Join(dir, "*"))
	must(t, err)
	processes, err := filepath.Glob("/proc/[0-9]*")
	must(t, err)
	for _, process := range processes {
		// These fail for a process that has just ended, or is another user's.
		cwd, _ := os.Readlink(process + "/cwd")
		name, _ := os.ReadFile(process + "/comm")
		if strings.HasPrefix(cwd, dir) || homeIsIn(process, dir) {
			found = append(found, process+" "+string(bytes.TrimSpace(name)))
		}
	}
	return found
}

func homeIsIn(process, dir string) bool {
	environment, _ := os.ReadFile(process + "/environ")
	return bytes.Contains(environment, []byte("HOME="+dir))
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
