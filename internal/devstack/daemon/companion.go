package daemon

import (
	"fmt"
	"os/exec"
	"time"
)

// StartCompanion starts a user's own program in a process group that a terminal's
// Ctrl-C does not reach, and calls ended when it ends. Stopping it sends SIGTERM
// to the whole group, and returns its error only if it had ended by itself.
func StartCompanion(cmd *exec.Cmd, ended func()) (stop func() error, err error) {
	leader, err := startGuard("read _; kill -TERM 0", "")
	if err != nil {
		return nil, err
	}
	cmd.SysProcAttr = inGroup(leader.cmd.Process.Pid, nil)
	if err := cmd.Start(); err != nil {
		leader.dismiss()
		return nil, err
	}
	result := make(chan error, 1)
	go func() {
		result <- cmd.Wait()
		ended()
	}()
	return func() error {
		endedByItself := len(result) > 0
		leader.trigger()
		defer time.AfterFunc(5*time.Second, func() { _ = cmd.Process.Kill() }).Stop()
		if err := <-result; err != nil && endedByItself {
			return fmt.Errorf("%s: %w", cmd.Args[0], err)
		}
		return nil
	}, nil
}
