package files

import (
	"context"
	"errors"
	"io"
	"os"
	"slices"

	"github.com/redpanda-data/benthos/v4/public/service"
	"golang.org/x/sys/unix"
)

// pipeReadAhead is how many batches a pipe's scanner may have ready. It spares a switch of goroutines for each one.
const pipeReadAhead = 16

// pipeSource reads a file that can block: a pipe, a terminal or a socket.
//
// A scanner cannot be interrupted, as any error ends it, and some then give half a line. So it runs on a goroutine of
// its own, and each of its reads waits for a permit from next. A drained input leaves it waiting for one, with its state
// intact and with no read under way that could take bytes from the pipe.
type pipeSource struct {
	file    *os.File
	permits chan context.Context // A permit is the intake of the input that gave it.
	batches chan service.MessageBatch
	err     error // Why batches was closed.
	closed  chan struct{}
	// unread is read before the file. Once batches is closed, it is what the scanner had made no message of.
	unread []byte
}

// handover is the error of a read from a closed pipeSource. A scanner gives back to it what it holds of its next message.
type handover struct{ pipe *pipeSource }

func (handover) Error() string { return os.ErrClosed.Error() }

// giveBack puts text before what is unread, if err is a handover.
func giveBack(err error, text []byte) {
	if h, found := errors.AsType[handover](err); found {
		h.pipe.unread = slices.Concat(text, h.pipe.unread)
	}
}

func newPipeSource(file *os.File, path string, open opener, unread ...byte) *pipeSource {
	p := &pipeSource{
		file:    file,
		permits: make(chan context.Context),
		batches: make(chan service.MessageBatch, pipeReadAhead),
		closed:  make(chan struct{}),
		unread:  unread,
	}
	go p.run(&scanSource{open: open, content: io.NopCloser(p), path: path})
	return p
}

func (p *pipeSource) run(scanner *scanSource) {
	defer scanner.close()
	defer close(p.batches)
	for {
		var batch service.MessageBatch
		if batch, p.err = scanner.scan(); p.err != nil {
			return
		}
		select {
		case p.batches <- batch:
		case <-p.closed:
			p.err = os.ErrClosed
			return
		}
	}
}

func (p *pipeSource) next(ctx, intake context.Context) (service.MessageBatch, error) {
	for ctx.Err() == nil {
		wasDrained := intake.Err() != nil
		select {
		case batch, ok := <-p.batches:
			if !ok {
				return nil, p.err
			}
			return batch, nil
		case p.permits <- intake:
			// The scanner wants more data, so it has sent every batch that it could make.
			if wasDrained && len(p.batches) == 0 {
				return nil, errDrained
			}
		case <-ctx.Done():
		}
	}
	return nil, ctx.Err()
}

// Read is the scanner's view of the file.
func (p *pipeSource) Read(buffer []byte) (int, error) {
	for {
		select {
		case intake := <-p.permits:
			if n := copy(buffer, p.unread); n > 0 && intake.Err() == nil {
				p.unread = p.unread[n:]
				return n, nil
			}
			if err := awaitData(intake, p.file); err != nil {
				return 0, err
			}
			if intake.Err() == nil {
				return p.file.Read(buffer)
			}
		case <-p.closed:
			return 0, handover{p}
		}
	}
}

func (p *pipeSource) close() { close(p.closed) }

// remainder closes a source that is drained, and returns the start of the message that had only partly arrived.
func (p *pipeSource) remainder() []byte {
	for p.close(); ; {
		if _, isOpen := <-p.batches; !isOpen {
			return p.unread
		}
	}
}

// awaitData waits until a read of the file would not block, or until ctx ends. It takes nothing from the file.
func awaitData(ctx context.Context, file *os.File) error {
	raw, err := file.SyscallConn() // Unlike Fd, it keeps the descriptor from being closed during the wait.
	if err != nil {
		return err
	}
	var waitErr error
	err = raw.Control(func(descriptor uintptr) { waitErr = awaitDescriptor(ctx, descriptor) })
	return errors.Join(err, waitErr)
}

func awaitDescriptor(ctx context.Context, descriptor uintptr) error {
	if isReady, err := poll(0, descriptor); isReady || err != nil {
		return err
	}
	ended, signalEnd, err := os.Pipe()
	if err != nil {
		return err
	}
	defer ended.Close()
	defer signalEnd.Close()
	stop := context.AfterFunc(ctx, func() { _ = signalEnd.Close() })
	defer stop()
	_, err = poll(-1, descriptor, ended.Fd())
	return err
}

// poll reports whether any descriptor can be read within a time, which is in milliseconds, or -1 for no limit.
func poll(timeout int, descriptors ...uintptr) (bool, error) {
	requests := make([]unix.PollFd, len(descriptors))
	for i, descriptor := range descriptors {
		requests[i] = unix.PollFd{Fd: int32(descriptor), Events: unix.POLLIN}
	}
	for {
		if count, err := unix.Poll(requests, timeout); !errors.Is(err, unix.EINTR) {
			return count > 0, os.NewSyscallError("poll", err)
		}
	}
}
