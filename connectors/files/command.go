package files

import (
	"os"
	"os/exec"
	"syscall"
)

// newCommand gives a program a process group of its own, or Ctrl-C would end it before its stream has drained.
func newCommand(name string, args []string) *exec.Cmd {
	command := exec.Command(name, args...)
	command.Stderr, command.SysProcAttr = os.Stderr, &syscall.SysProcAttr{Setpgid: true}
	return command
}

// killGroup ends a program that is still running, and its children.
func killGroup(process *os.Process) {
	if process.Signal(syscall.Signal(0)) == nil { // Once it has been waited for, its id may be another's.
		_ = syscall.Kill(-process.Pid, syscall.SIGKILL)
	}
}
