package worker

import (
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

func endsWithHost() *syscall.SysProcAttr { return &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL} }

// namelessFile needs no writable file system.
func namelessFile() (*os.File, error) {
	descriptor, err := unix.MemfdCreate("mailbox", unix.MFD_CLOEXEC)
	return os.NewFile(uintptr(descriptor), "mailbox"), err
}
