// Package link serves the engine's components to the Python program that started this process.
//
// A request is a frame (operation, handle, arguments...), and its reply is (failure, result) under the same id, where
// failure is None or the kind of error that result describes. Id 0 is a request that wants no reply, or a log line.
// The Python half is rp_connect._link.
package link

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"runtime"
	"sync"

	"github.com/rp-connect-python/rp-connect-python/internal/frame"
)

// The kinds of failure, each an exception class in Python.
const (
	failedRequest = "request"
	failedConfig  = "config"
	failedConnect = "connect"
	failedWrite   = "write"
)

var errClosed = errors.New("the component is closed")

type server struct {
	ctx context.Context // ends when Python has gone

	sendMu sync.Mutex
	socket io.Writer
	writer frame.Writer

	mu         sync.Mutex
	components map[int64]*opened
	lastHandle int64

	busy sync.WaitGroup // components that are opening or closing

	useAllCores func()
}

// Serve answers requests until the socket closes, and then closes every component. Call it once.
func Serve(socket io.ReadWriter, lowLatency bool) error {
	if err := registerHolder(); err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(context.Background())
	s := &server{ctx: ctx, socket: socket, components: map[int64]*opened{}, useAllCores: func() {}}
	if lowLatency {
		// A small write passes through a dozen goroutines, and waking other cores for them costs more than the work.
		cores := runtime.GOMAXPROCS(1)
		s.useAllCores = sync.OnceFunc(func() { runtime.GOMAXPROCS(cores) })
	}
	defer func() {
		cancel()
		_ = s.closeAll(s.takeAll(), 0) // Nobody is left to tell.
		s.busy.Wait()
	}()

	reader := bufio.NewReaderSize(socket, 1<<16)
	for {
		id, content, err := frame.Receive(reader)
		if err != nil {
			return nil //nolint:nilerr // However the socket ended, Python has gone.
		}
		request, err := frame.Decode(content)
		if err == nil {
			tuple, _ := request.(frame.Tuple)
			err = s.handle(id, tuple)
		}
		if err != nil {
			go s.fail(id, failedRequest, err)
		}
	}
}

// handle starts a request, so requests take effect in the order they came. It waits neither for a
// component nor to send, since Python's reader may itself be waiting to send.
func (s *server) handle(id uint32, request frame.Tuple) error {
	operation, handle := frame.Item[string](request, 0), frame.Item[int64](request, 1)
	switch operation {
	case "open":
		s.busy.Go(func() { s.open(id, frame.Item[string](request, 2)) })
		return nil
	case "close", "close_all":
		closing := s.take(handle)
		if operation == "close_all" {
			closing = s.takeAll()
		}
		s.busy.Go(func() { s.finish(id, nil, s.closeAll(closing, seconds(frame.Item[float64](request, 2)))) })
		return nil
	}

	s.mu.Lock()
	target := s.components[handle]
	s.mu.Unlock()
	switch {
	case target == nil && (operation == "read" || id == 0):
		go s.finish(id, nil, nil) // A closed input has ended.
		return nil
	case target == nil:
		return errClosed
	case operation == "status":
		go s.finish(id, nil, target.connectionError())
		return nil
	}

	switch component := target.component.(type) {
	case *input:
		return s.handleInput(id, component, target.needs, request)
	case *processors:
		return s.handleProcess(id, component, target.needs, request)
	case *output:
		return s.handleWrite(id, component, request)
	}
	return fmt.Errorf("unknown operation %q", operation)
}

// reply sends a result, which write adds as one value.
func (s *server) reply(id uint32, failure any, write func(*frame.Writer)) {
	if err := s.send(id, failure, write); err != nil && failure == nil {
		s.fail(id, failedRequest, err) // The result may have been too large.
	}
}

func (s *server) send(id uint32, first any, second func(*frame.Writer)) error {
	s.sendMu.Lock()
	defer s.sendMu.Unlock()
	s.writer.Reset()
	s.writer.Begin()
	s.writer.Value(first)
	second(&s.writer)
	s.writer.EndTuple()
	return frame.Send(s.socket, id, s.writer.Finish())
}

func (s *server) finish(id uint32, result any, err error) {
	if err != nil {
		s.fail(id, failedRequest, err)
	} else if id != 0 {
		s.reply(id, nil, value(result))
	}
}

func (s *server) fail(id uint32, kind string, err error) {
	if id == 0 {
		s.log(slog.LevelError, err.Error())
		return
	}
	s.reply(id, kind, value(shownText(err.Error())))
}

func (s *server) log(level slog.Level, text string) {
	// Python's levels run from 10 in steps of ten, and Go's from -4 in steps of four.
	_ = s.send(0, 20+int(level)*10/4, value(shownText(text)))
}

func value(v any) func(*frame.Writer) {
	return func(w *frame.Writer) { w.Value(v) }
}
