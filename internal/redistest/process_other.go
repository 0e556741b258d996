//go:build !linux

package redistest

import "syscall"

// childAttributes leaves a child in its parent's process group, so that a Ctrl-C ends both.
func childAttributes() *syscall.SysProcAttr { return nil }
