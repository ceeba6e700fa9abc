//go:build !unix

package daemon

import "syscall"

// inGroup has no process groups to work with here. Nor is there a /bin/sh, so
// startGuard refuses before any server runs.
func inGroup(int, *account) *syscall.SysProcAttr { return nil }
