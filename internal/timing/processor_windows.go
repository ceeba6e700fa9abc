package timing

import (
	"syscall"
	"time"
)

// ThreadTime is at least the processor time of the caller's thread. Go has no call for that alone on Windows.
func ThreadTime() time.Duration { return ProcessTime() }

// ProcessTime returns the processor time that this process has used.
func ProcessTime() time.Duration {
	var created, exited, kernel, user syscall.Filetime
	self, _ := syscall.GetCurrentProcess() // neither call fails for the process itself
	_ = syscall.GetProcessTimes(self, &created, &exited, &kernel, &user)
	ticks := func(t syscall.Filetime) int64 { return int64(t.HighDateTime)<<32 | int64(t.LowDateTime) }
	return time.Duration(ticks(kernel)+ticks(user)) * 100 * time.Nanosecond
}
