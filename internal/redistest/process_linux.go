package redistest

import "syscall"

// childAttributes makes a child die with its parent, even one that is killed or times out.
// Its own process group leaves it to the parent to act on a Ctrl-C.
func childAttributes() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL, Setpgid: true}
}
