package worker

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"sync"
	"syscall"
	"time"

	"github.com/rp-connect-python/rp-connect-python/internal/cpython"
	"github.com/rp-connect-python/rp-connect-python/python"
)

// The child's sockets, in the order of exec.Cmd.ExtraFiles. Its mailbox comes after them.
const (
	requestsSocket = iota
	hostCallsSocket
	bootstrapSocket
	asyncFramesSocket
	socketCount

	firstExtraDescriptor = 3
)

// child is a Python process that takes one request at a time.
type child struct {
	command  *exec.Cmd
	sockets  [socketCount]*socket
	turn     chan struct{}
	exited   chan struct{}
	answered chan struct{} // Closed once its last host call has been handled.

	mailbox                         *mailbox
	core                            loan
	arrivals, replies, quickReplies spinner
	idleSince                       time.Duration
	spinsFor                        time.Duration // How long after its last reply it watches the mailbox.
}

// deathError says that a child process ended.
type deathError struct {
	state    string
	timedOut bool
}

func (e *deathError) Error() string {
	if e.timedOut {
		return "TimeoutError: the code ran past `timeout`, so its process was replaced"
	}
	return "the Python process ended (" + e.state + ")"
}

func startChild(found *cpython.Python, host *Host) (*child, error) {
	c := &child{
		command: exec.Command(found.Executable, "-c", python.Bootstrap),
		turn:    make(chan struct{}, 1), exited: make(chan struct{}), answered: make(chan struct{}),
	}
	c.turn <- struct{}{}
	c.command.Stdin, c.command.Stdout, c.command.Stderr = os.Stdin, os.Stdout, os.Stderr
	c.command.SysProcAttr = endsWithHost()
	c.command.SysProcAttr.Setpgid = !hasTerminal()
	defer func() {
		for _, file := range c.command.ExtraFiles {
			_ = file.Close()
		}
	}()
	for i := range c.sockets {
		ours, theirs, err := socketPair()
		if err != nil {
			c.closeSockets()
			return nil, err
		}
		c.sockets[i] = ours
		c.command.ExtraFiles = append(c.command.ExtraFiles, os.NewFile(uintptr(theirs), "host"))
	}
	mailbox, file, err := newMailbox()
	if err != nil {
		c.closeSockets()
		return nil, err
	}
	c.mailbox, c.command.ExtraFiles = mailbox, append(c.command.ExtraFiles, file)
	if err := onLastingThread(c.command.Start); err != nil {
		c.closeSockets()
		return nil, fmt.Errorf("cannot start %s: %w", found.Executable, err)
	}
	go func() {
		_, _ = c.sockets[bootstrapSocket].conn.Write(bootstrapFrame(Process, 0)) // A failure shows as its death.
		c.sockets[bootstrapSocket].close()
		c.answerHostCalls(host)
	}()
	go c.wait()
	return c, nil
}

// hasTerminal means that children must stay in our process group: a terminal stops any other that reads from it.
var hasTerminal = sync.OnceValue(func() bool {
	terminal, err := os.Open("/dev/tty")
	if err == nil {
		_ = terminal.Close()
	}
	return err == nil
})

// Linux signals a child when the thread that started it ends, so that must be a thread that never does.
var lastingThread = sync.OnceValue(func() chan func() {
	tasks := make(chan func())
	go func() {
		runtime.LockOSThread()
		for task := range tasks {
			task()
		}
	}()
	return tasks
})

func onLastingThread(task func() error) error {
	result := make(chan error)
	lastingThread() <- func() { result <- task() }
	return <-result
}

func (c *child) answerHostCalls(host *Host) {
	defer close(c.answered)
	calls := c.sockets[hostCallsSocket]
	for {
		wantsReply, request, err := calls.receive()
		if err != nil {
			return
		}
		if reply := answer(host, nil, request); wantsReply != 0 {
			_ = calls.send(0, reply) // If it has died, what it sent before is still to be read.
		}
	}
}

func (c *child) wait() {
	if err := c.command.Wait(); err != nil && c.command.SysProcAttr.Setpgid {
		// Or each time-out would leave behind the program that it was waiting for.
		_ = syscall.Kill(-c.command.Process.Pid, syscall.SIGKILL)
	}
	// A process that it forked may still hold the other ends. What has already arrived can be read after this.
	for _, s := range c.sockets {
		_ = s.conn.(interface{ CloseRead() error }).CloseRead()
		_ = s.conn.SetWriteDeadline(time.Now())
	}
	<-c.answered
	close(c.exited)
}

// death waits for the end of a child whose socket has failed.
func (c *child) death() error {
	defer time.AfterFunc(time.Second, c.kill).Stop()
	<-c.exited
	status, _ := c.command.ProcessState.Sys().(syscall.WaitStatus)
	return &deathError{state: c.command.ProcessState.String(), timedOut: status.Signaled() && status.Signal() == syscall.SIGALRM}
}

func (c *child) kill() { _ = c.command.Process.Kill() }

func (c *child) dedicate() error { return nil }

func (c *child) asyncSocket() (*socket, int, error) {
	return c.sockets[asyncFramesSocket], firstExtraDescriptor + asyncFramesSocket, nil
}

func (c *child) release(ctx context.Context, idle bool) error {
	c.sockets[requestsSocket].close() // It then runs its `atexit` functions, and exits.
	if !idle {
		c.kill()
	}
	defer context.AfterFunc(ctx, c.kill)()
	<-c.exited
	c.closeSockets()
	if state := c.command.ProcessState; !state.Success() {
		return fmt.Errorf("the Python process did not finish its exit (%s), so open files may be incomplete", state)
	}
	return nil
}

func (c *child) closeSockets() {
	for _, s := range c.sockets {
		if s != nil {
			s.close()
		}
	}
}
