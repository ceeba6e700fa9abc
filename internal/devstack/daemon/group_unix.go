//go:build unix

package daemon

import "syscall"

// inGroup puts a child in the process group of leader, or in a new one for 0.
// With a nil owner it runs as the current user.
func inGroup(leader int, owner *account) *syscall.SysProcAttr {
	attr := &syscall.SysProcAttr{Setpgid: true, Pgid: leader}
	if owner != nil {
		attr.Credential = &syscall.Credential{Uid: uint32(owner.uid), Gid: uint32(owner.gid)}
	}
	return attr
}
