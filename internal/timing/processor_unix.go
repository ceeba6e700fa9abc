//go:build unix

package timing

import (
	"time"

	"golang.org/x/sys/unix"
)

// ProcessTime returns the processor time that this process has used. Unlike the clock's, it
// stands still on a busy machine, so a limit on it judges the work and not the load.
func ProcessTime() time.Duration { return readClock(unix.CLOCK_PROCESS_CPUTIME_ID) }

// ThreadTime is ProcessTime for the thread that the caller has locked itself to.
func ThreadTime() time.Duration { return readClock(unix.CLOCK_THREAD_CPUTIME_ID) }

func readClock(id int32) time.Duration {
	var now unix.Timespec
	_ = unix.ClockGettime(id, &now) // it fails only on a wrong argument
	return time.Duration(now.Nano())
}
