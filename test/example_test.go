package test

import (
	"context"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/kzhost/kzhost/internal/testenv"
)

// exampleRun is a reader of one example's README, with a vhost and a schema of their own.
type exampleRun struct {
	*world
	readme string
	steps  []string // the README's shell blocks
	addr   string   // of the example's program
	env    []string
}

// newExampleRun works in the example's own folder. Its README must have that many steps.
func newExampleRun(t *testing.T, name string, steps int, env ...string) *exampleRun {
	t.Helper()
	e := newReader(t, filepath.Join("examples", name, "README.md"), steps, env...)
	e.dir = filepath.Join(repository, "examples", name)
	return e
}

// newReader follows any page with that many steps, in a temporary folder.
func newReader(t *testing.T, readme string, steps int, env ...string) *exampleRun {
	t.Helper()
	w := newWorld(t, setup{unmigrated: true})
	w.queues = nil
	e := &exampleRun{world: w, readme: readme, addr: reserveAddress(t), env: env}
	e.steps = examples(t, e.readme, "sh", steps)

	bin := t.TempDir()
	must(t, os.Symlink(w.binary, filepath.Join(bin, "kzhost")))
	must(t, os.Symlink(testenv.Psql(t), filepath.Join(bin, "psql")))
	_, port, _ := net.SplitHostPort(e.addr)
	e.env = append(e.env, "PATH="+bin+":"+os.Getenv("PATH"), "PORT="+port, "no_proxy=127.0.0.1,"+os.Getenv("no_proxy"),
		"KZHOST_ADMIN_LISTEN=127.0.0.1:0", "KZHOST_LOG_FORMAT=json")
	return e
}

// workOnCopy moves to a copy of the folder, for steps that write to it.
func (e *exampleRun) workOnCopy() {
	e.t.Helper()
	files, err := os.ReadDir(e.dir)
	must(e.t, err)
	to := e.t.TempDir()
	for _, file := range files {
		if file.Type().IsRegular() {
			text, err := os.ReadFile(filepath.Join(e.dir, file.Name()))
			must(e.t, err)
			must(e.t, os.WriteFile(filepath.Join(to, file.Name()), text, 0o600))
		}
	}
	e.dir = to
}

// misconfigure changes kzhost.yaml, in a copy of the folder.
func (e *exampleRun) misconfigure(old, replacement string) {
	e.t.Helper()
	e.workOnCopy()
	author{t: e.t, dir: e.dir}.edit("kzhost.yaml", old, replacement)
}

func (e *exampleRun) shell(ctx context.Context, script string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, "sh", "-ec", script)
	cmd.Dir, cmd.Env = e.dir, slices.Concat(e.command(ctx, "example").Env, e.env)
	return cmd
}

// do runs a step that ends, and returns what it printed.
func (e *exampleRun) do(script string) string {
	e.t.Helper()
	output, err := e.shell(e.t.Context(), script).CombinedOutput()
	if err != nil {
		e.t.Fatalf("%s%v\n%s", script, err, output)
	}
	return string(output)
}

// spawn starts a step that runs until the test ends.
func (e *exampleRun) spawn(script string) *host {
	e.t.Helper()
	h := &host{w: e.world, name: strings.TrimSpace(script), exited: make(chan struct{})}
	h.cmd = e.shell(context.Background(), "exec "+script)
	h.cmd.Stdout, h.cmd.Stderr = &h.log, &h.log
	h.cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true} // `go run` has a child
	must(e.t, h.cmd.Start())
	go func() {
		defer close(h.exited)
		_ = h.cmd.Wait() // the outcome is in ProcessState
	}()
	e.t.Cleanup(func() {
		if h.running() {
			h.ended = true
			must(e.t, syscall.Kill(-h.cmd.Process.Pid, syscall.SIGKILL))
		}
		h.close()
	})
	return h
}

// startProgram runs a step that serves on PORT.
func (e *exampleRun) startProgram(script string) *host {
	e.t.Helper()
	program := e.spawn(script)
	within(e.t, 3*patience, program.name+" is compiled and listens", func() bool {
		if !program.running() {
			e.t.FailNow() // closing it shows why
		}
		conn, err := net.Dial("tcp", e.addr)
		return err == nil && conn.Close() == nil
	})
	return program
}

// startHost runs a step that is `kzhost run`.
func (e *exampleRun) startHost(script string) *host {
	e.t.Helper()
	h := e.spawn(script)
	h.awaitReady()
	return h
}

// useHook puts the world's scripted webhook in the program's place.
func (e *exampleRun) useHook() {
	_, port, _ := net.SplitHostPort(e.hook.addr)
	e.env = append(e.env, "PORT="+port)
}

// awaitPromisedOutput waits until the program has printed just what the README shows.
func (e *exampleRun) awaitPromisedOutput(program *host) {
	e.t.Helper()
	want := examples(e.t, e.readme, "text", 1)[0]
	eventually(e.t, program.name+" prints:\n"+want, func() bool { return strings.HasSuffix("\n"+program.log.String(), "\n"+want) })
}

func TestExampleLinksResolve(t *testing.T) {
	t.Parallel()
	readmes, err := filepath.Glob(filepath.Join(repository, "examples", "*", "README.md"))
	must(t, err)
	for _, readme := range append(readmes, filepath.Join(repository, "examples", "README.md")) {
		text, err := os.ReadFile(readme)
		must(t, err)
		for _, link := range captures(`\]\(([^):#\s]+)`, string(text)) {
			if _, err := os.Stat(filepath.Join(filepath.Dir(readme), link)); err != nil {
				t.Errorf("%s: %v", readme, err)
			}
		}
	}
}
