package daemon

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
)

const quotedLines = 20

// Command is a program to run in a Home.
type Command struct {
	Path string
	Args []string
	// Env is all that the program sees besides PATH, HOME and LANG, so that the
	// caller's own PG* and RABBITMQ_* variables cannot steer it.
	Env []string
	// KillSignal ends the program at once.
	KillSignal syscall.Signal
}

// Run runs a command to its end and returns what it printed.
func (h *Home) Run(ctx context.Context, command Command) (string, error) {
	p, err := h.spawn(command)
	if err != nil {
		return "", err
	}
	defer context.AfterFunc(ctx, func() { p.signal(command.KillSignal) })()
	<-p.exited
	switch {
	case ctx.Err() != nil:
		return "", ctx.Err()
	case p.err != nil:
		return "", p.failure(fmt.Sprintf("failed (%v)", p.err))
	}
	output, err := os.ReadFile(p.log)
	return string(output), err
}

// process is one run of a Command.
type process struct {
	cmd    *exec.Cmd
	log    string
	exited chan struct{}
	err    error // set before exited closes
}

func (h *Home) spawn(command Command) (*process, error) {
	log, err := os.CreateTemp(h.dir, filepath.Base(command.Path)+"-*.log")
	if err != nil {
		return nil, err
	}
	defer log.Close()

	// The guard starts first and leads the process group, so the program never runs unguarded.
	// Being in a group of their own, neither gets a terminal's Ctrl-C.
	leader, err := startGuard(`trap '' QUIT; read -r _; kill -"$1" 0`, fmt.Sprint(int(command.KillSignal)))
	if err != nil {
		return nil, err
	}
	cmd := exec.Command(command.Path, command.Args...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = h.dir, log, log
	cmd.Env = append([]string{
		"PATH=" + filepath.Dir(command.Path) + string(filepath.ListSeparator) + os.Getenv("PATH"),
		"HOME=" + h.dir,
		"LANG=C",
	}, command.Env...)
	cmd.SysProcAttr = inGroup(leader.cmd.Process.Pid, h.owner)
	if err := cmd.Start(); err != nil {
		leader.trigger()
		if h.owner != nil && errors.Is(err, os.ErrPermission) {
			return nil, fmt.Errorf("%w: it refuses to run as root, so the user %s must be able to reach both it and %s", err, unprivilegedUser, h.dir)
		}
		return nil, err
	}

	p := &process{cmd: cmd, log: log.Name(), exited: make(chan struct{})}
	go func() {
		p.err = cmd.Wait()
		leader.trigger()
		close(p.exited)
	}()
	return p, nil
}

func (p *process) signal(signal syscall.Signal) {
	_ = p.cmd.Process.Signal(signal) // fails only if it has exited
}

// failure quotes the end of the log, which is about to be removed with the Home.
func (p *process) failure(what string) error {
	output, err := os.ReadFile(p.log)
	lines := strings.Split(strings.TrimSpace(string(output)), "\n")
	last := lines[max(0, len(lines)-quotedLines):]
	return errors.Join(fmt.Errorf("%s %s; its last output:\n%s", p.cmd.Path, what, strings.Join(last, "\n")), err)
}
