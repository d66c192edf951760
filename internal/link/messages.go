package link

import (
	"errors"
	"slices"
	"strings"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/rp-connect-python/rp-connect-python/internal/delivery"
	"github.com/rp-connect-python/rp-connect-python/internal/frame"
	"github.com/rp-connect-python/rp-connect-python/internal/lifecycle"
	"github.com/rp-connect-python/rp-connect-python/internal/secrets"
)

// largeWrite is the number of messages that is worth more than one core.
const largeWrite = 100

// handleInput answers ("read", handle, gathers) with (number, batch). It takes ("drain", handle), ("progress", handle,
// number, count) and ("settle", handle, number, failures, upTo), where a failure is (index, text, isTransient).
func (s *server) handleInput(id uint32, in *input, needs frame.Needs, request frame.Tuple) error {
	switch frame.Item[string](request, 0) {
	case "drain":
		go in.drain()
		return nil
	case "progress":
		in.progress(frame.Item[int64](request, 2), int(frame.Item[int64](request, 3)))
		return nil
	case "settle":
		failures := map[int]error{}
		for _, item := range frame.Item[[]any](request, 3) {
			failure, _ := item.(frame.Tuple)
			cause := errors.New(frame.Item[string](failure, 1))
			if frame.Item[bool](failure, 2) {
				cause = delivery.Transient(cause)
			}
			failures[int(frame.Item[int64](failure, 0))] = cause
		}
		in.settle(frame.Item[int64](request, 2), failures, int(frame.Item[int64](request, 4)))
		return nil
	}
	go func() {
		number, batch, err := in.read(frame.Item[bool](request, 2))
		if err != nil {
			s.fail(id, failedConnect, err)
			return
		}
		if batch == nil {
			s.finish(id, nil, lifecycle.TakeFailures()) // An input that fails to read ends like any other.
			return
		}
		s.reply(id, nil, func(w *frame.Writer) {
			w.Begin()
			w.Int(number)
			writeBatch(w, batch, needs)
			w.EndTuple()
		})
	}()
	return nil
}

// handleProcess answers ("process", handle, messages, columns, singly) with a batch; for each of its flagged messages
// the index of the one that it came from, or -1; and how many messages each batch became. With singly, each message
// is a batch of its own.
func (s *server) handleProcess(id uint32, chain *processors, needs frame.Needs, request frame.Tuple) error {
	batch, err := readBatch(request)
	if err != nil {
		return err
	}
	sent := batch.Index()
	size := max(len(batch), 1)
	if frame.Item[bool](request, 4) {
		size = 1
	}
	chain.process(slices.Collect(slices.Chunk(batch, size)), func(made []service.MessageBatch, err error) {
		if err != nil {
			s.fail(id, failedRequest, err)
			return
		}
		s.reply(id, nil, func(w *frame.Writer) {
			results := slices.Concat(made...)
			w.Begin()
			writeBatch(w, results, needs)
			w.Begin()
			for _, message := range results {
				if message.GetError() != nil {
					w.Int(int64(sent.IndexOf(message)))
				}
			}
			w.EndList()
			w.Begin()
			for _, each := range made {
				w.Int(int64(len(each)))
			}
			w.EndList()
			w.EndTuple()
		})
	})
	return nil
}

// handleWrite answers ("write", handle, messages, columns) with None, or fails with a list of (index, error).
func (s *server) handleWrite(id uint32, out *output, request frame.Tuple) error {
	batch, err := readBatch(request)
	if err != nil {
		return err
	}
	if len(batch) >= largeWrite {
		s.useAllCores()
	}
	out.write(batch, func(failures map[int]error) {
		if len(failures) == 0 {
			s.finish(id, nil, nil)
			return
		}
		list := make([]any, 0, len(failures))
		for index, cause := range failures {
			list = append(list, frame.Tuple{index, shownText(cause.Error())})
		}
		s.reply(id, failedWrite, value(list))
	})
	return nil
}

func writeBatch(w *frame.Writer, batch service.MessageBatch, needs frame.Needs) {
	w.Begin()
	w.Batch(batch, needs)
	w.EndTuple()
}

// readBatch makes a request's messages, and gives each its value in every column of metadata.
func readBatch(request frame.Tuple) (service.MessageBatch, error) {
	batch, err := frame.NewBatch(frame.Item[[]any](request, 2))
	if err != nil {
		return nil, err
	}
	for key, column := range frame.Item[map[string]any](request, 3) {
		values, _ := column.([]any)
		for i, item := range values[:min(len(values), len(batch))] {
			if item != nil {
				batch[i].MetaSetMut(key, item)
			}
		}
	}
	return batch, nil
}

// shownText hides the secrets in an error or a log line, and keeps one that quotes binary data from reaching Python as bytes.
func shownText(text string) string {
	return strings.ToValidUTF8(secrets.Hide(text), "\uFFFD")
}
