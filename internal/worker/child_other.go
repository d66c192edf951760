//go:build !linux

package worker

import "syscall"

// endsWithHost has nothing to ask of this kernel. The child watches its parent instead.
func endsWithHost() *syscall.SysProcAttr { return &syscall.SysProcAttr{} }
