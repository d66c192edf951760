//go:build !linux

package worker

// yieldThread has no system call to make here.
func yieldThread() {}
