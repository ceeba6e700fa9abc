package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os/exec"
	"syscall"
	"time"

	psutil "github.com/shirou/gopsutil/v4/process"
)

const stopPatience = time.Minute

// process is a running contender.
type process struct {
	cmd    *exec.Cmd
	usage  *psutil.Process
	output bytes.Buffer
	exited chan struct{}
	err    error // set before exited closes
}

func startProcess(cmd *exec.Cmd) (*process, error) {
	p := &process{cmd: cmd, exited: make(chan struct{})}
	cmd.Stdout, cmd.Stderr = &p.output, &p.output
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	p.usage = &psutil.Process{Pid: int32(cmd.Process.Pid)}
	go func() {
		p.err = cmd.Wait()
		close(p.exited)
	}()
	return p, nil
}

// await polls until done holds, and returns when that look began, so that its own cost is not timed.
func (p *process) await(ctx context.Context, interval time.Duration, done func() (bool, error)) (time.Time, error) {
	for {
		looked := time.Now()
		if ok, err := done(); ok || err != nil {
			return looked, err
		}
		select {
		case <-time.After(interval):
		case <-p.exited:
			return looked, errors.New("it exited before it had finished")
		case <-ctx.Done():
			return looked, context.Cause(ctx)
		}
	}
}

// cpuSeconds returns the user and system time so far.
func (p *process) cpuSeconds() (float64, error) {
	times, err := p.usage.Times()
	if err != nil {
		return 0, err
	}
	return times.User + times.System, nil
}

func (p *process) residentBytes() (uint64, error) {
	memory, err := p.usage.MemoryInfo()
	if err != nil {
		return 0, err
	}
	return memory.RSS, nil
}

// stop asks the process to end. If it ends badly, or the run had failed, the error quotes its output.
func (p *process) stop(failure error) error {
	// Signalling fails only if it has exited.
	_ = p.cmd.Process.Signal(syscall.SIGTERM)
	defer time.AfterFunc(stopPatience, func() { _ = p.cmd.Process.Kill() }).Stop()
	<-p.exited
	if err := errors.Join(failure, p.err); err != nil {
		return fmt.Errorf("%w\n%s", err, &p.output)
	}
	return nil
}
