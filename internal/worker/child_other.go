//go:build !linux

package worker

import (
	"os"
	"syscall"
)

// endsWithHost has nothing to ask of this kernel. The child watches its parent instead.
func endsWithHost() *syscall.SysProcAttr { return &syscall.SysProcAttr{} }

func namelessFile() (*os.File, error) {
	file, err := os.CreateTemp("", "rp-connect-python-")
	if err != nil {
		return nil, err
	}
	return file, os.Remove(file.Name())
}
