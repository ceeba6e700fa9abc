package daemon

import (
	"fmt"
	"io"
	"os/exec"
)

// guard is a shell that cleans up after this process, however it dies. The shell blocks reading a
// pipe that only this process can write to. The kernel closes that pipe even after kill -9, and the
// shell then runs its script.
type guard struct {
	cmd  *exec.Cmd
	pipe io.WriteCloser
}

// startGuard runs a script, which must begin by reading a line, in a new process group.
func startGuard(script, arg string) (*guard, error) {
	cmd := exec.Command("/bin/sh", "-c", script, "kzhost-guard", arg)
	cmd.SysProcAttr = inGroup(0, nil)
	pipe, err := cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	if err := cmd.Start(); err != nil {
		return nil, fmt.Errorf("private servers need Linux, macOS or WSL: %w", err)
	}
	return &guard{cmd: cmd, pipe: pipe}, nil
}

// trigger lets the script run now, and waits for it.
func (g *guard) trigger() {
	g.pipe.Close()
	_ = g.cmd.Wait() // a script may end by signalling its own group
}

// dismiss ends the guard before its script can run.
func (g *guard) dismiss() {
	_ = g.cmd.Process.Kill() // fails only if it has exited
	g.trigger()
}
