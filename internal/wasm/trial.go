package wasm

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"strconv"
	"syscall"
	"time"

	"github.com/tetratelabs/wazero"

	"github.com/kzhost/kzhost/internal/timing"
)

// The compiler cannot be stopped inside a function, its time and memory can grow
// much faster than the module, and a panic in it ends the process. So a module is
// first compiled in a trial: a second kzhost process, which gives up at a limit. The
// trial leaves its native code in the disk cache, where the host then finds it.

const (
	trialArgument = "__compile-plugin"
	overLimit     = 3 // the trial's exit code
	// maxTrialThreads keeps a trial's use of memory from depending much on the machine.
	maxTrialThreads = 8
)

// compileLimits returns what compiling a module of that size may take.
func compileLimits(size int) (cpu time.Duration, memory int64) {
	return 2*time.Second + time.Duration(size)*(20*time.Second>>20), 128<<20 + 128*int64(size)
}

// This is not left to main, so that every program that can load a plugin can also run its trial.
func init() {
	if len(os.Args) == 4 && os.Args[1] == trialArgument {
		size, _ := strconv.Atoi(os.Args[2]) // tryCompiling wrote it
		runTrial(size, os.Args[3])
		syscall.Exit(0) // under the race detector, os.Exit would first sleep for a second
	}
}

// tryCompiling returns an error unless the compiler is done with a module within
// the limits. Whether the module is valid is for the caller to find out.
func tryCompiling(ctx context.Context, wasm []byte, cacheDir string) error {
	self := "/proc/self/exe" // still this program, after an upgrade has replaced its file
	if runtime.GOOS != "linux" {
		self, _ = os.Executable() // if that fails, so does the start
	}
	cmd := exec.CommandContext(ctx, self, trialArgument, strconv.Itoa(len(wasm)), cacheDir)
	cmd.Stdin = bytes.NewReader(wasm)
	cmd.Env = []string{"GOMAXPROCS=" + strconv.Itoa(min(runtime.GOMAXPROCS(0), maxTrialThreads))}
	exceeded, err := cmd.Output()
	switch exit, ran := errors.AsType[*exec.ExitError](err); {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return ctx.Err()
	case !ran:
		return fmt.Errorf("start a process to compile it in: %w", err)
	case exit.ExitCode() == overLimit:
		return fmt.Errorf("compiling it takes more than %s, the limit for its size; build it with optimisation, or split its largest functions", exceeded)
	default:
		cause, _, _ := bytes.Cut(exit.Stderr, []byte("\n"))
		return fmt.Errorf("the compiler crashed on it, or ran out of memory (%w) %s", err, printable(string(cause), maxReason))
	}
}

// runTrial is the whole life of the second process.
func runTrial(size int, cacheDir string) {
	signal.Ignore(syscall.SIGHUP) // a reload may be sent to the host's whole process group
	// If the machine runs out of memory, Linux is to end this process and not the host.
	_ = os.WriteFile("/proc/self/oom_score_adj", []byte("1000"), 0)
	go watchLimits(compileLimits(size))

	// The host meets any error below again, and reports it.
	wasm := make([]byte, size)
	_, _ = io.ReadFull(os.Stdin, wasm)
	if _, err := compileCached(context.Background(), wasm, cacheDir); err != nil {
		_, _ = newProgram(context.Background(), wasm, wazero.NewCompilationCache())
	}
}

// watchLimits ends the trial's process once it passes a limit. It counts processor time, not
// elapsed time, so that a busy machine does not make a good plugin fail.
func watchLimits(cpu time.Duration, memory int64) {
	debug.SetMemoryLimit(memory * 3 / 4) // so that garbage does not count
	samples := []metrics.Sample{{Name: "/memory/classes/total:bytes"}, {Name: "/memory/classes/heap/released:bytes"}}
	for range time.Tick(10 * time.Millisecond) {
		metrics.Read(samples)
		switch {
		case timing.ProcessTime() > cpu:
			fmt.Printf("%v of processor time", cpu.Round(100*time.Millisecond))
		case int64(samples[0].Value.Uint64()-samples[1].Value.Uint64()) > memory:
			fmt.Printf("%d MiB of memory", memory>>20)
		default:
			continue
		}
		os.Exit(overLimit)
	}
}
