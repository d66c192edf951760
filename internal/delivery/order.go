package delivery

import (
	"context"
	"sync"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/rp-connect-python/rp-connect-python/internal/enginefix"
)

// While this much waits behind a slow batch, no more enters the pipeline.
const (
	maxHeldBatches = 256
	maxHeldBytes   = 32 << 20
)

// sequencer hands batches to a stream's output in the order in which they entered its pipeline, whose threads still work
// side by side.
type sequencer struct {
	write func(enginefix.Transaction)

	writing sync.Mutex // Held while writing to the output.

	mutex                  sync.Mutex
	first, last            *turn
	heldBatches, heldBytes int
	room                   chan struct{} // Closed when there is room again, if anyone waits for that.
}

// turn is the place in the order of one batch, and of all that the pipeline makes of it.
type turn struct {
	sequencer *sequencer
	next      *turn
	// expected is how many of its batches have yet to arrive.
	expected int
	held     []enginefix.Transaction
	bytes    int
}

// turnContext carries a message's turn.
type turnContext struct {
	context.Context
	turn *turn
}

type turnKey struct{}

func (c *turnContext) Value(key any) any {
	if key == (turnKey{}) {
		return c.turn
	}
	return c.Context.Value(key)
}

func turnOf(batch service.MessageBatch) *turn {
	if len(batch) == 0 {
		return nil
	}
	found, _ := batch[0].Context().Value(turnKey{}).(*turn)
	return found
}

// numbering returns a Send that gives its turn to each batch that keepsOrder.
func (s *sequencer) numbering(send enginefix.Send, keepsOrder func(service.MessageBatch) bool) enginefix.Send {
	// Batches must enter the pipeline in turn. A thread that has split one waits for its outcome, and so for earlier turns.
	entering := make(chan struct{}, 1)
	return func(ctx context.Context, t enginefix.Transaction) {
		if !keepsOrder(t.Messages) {
			send(ctx, t)
			return
		}
		select {
		case entering <- struct{}{}:
			defer func() { <-entering }()
		case <-ctx.Done():
			t.Ack(ctx.Err())
			return
		}
		own := s.newTurn(ctx)
		contexts := make([]turnContext, len(t.Messages))
		for i, message := range t.Messages {
			contexts[i] = turnContext{message.Context(), own}
			enginefix.SetContext(&contexts[i], message)
		}
		send(ctx, enginefix.Transaction{Messages: t.Messages, Ack: func(err error) {
			own.end()
			t.Ack(err)
		}})
	}
}

func (s *sequencer) newTurn(ctx context.Context) *turn {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	for (s.heldBatches >= maxHeldBatches || s.heldBytes >= maxHeldBytes) && ctx.Err() == nil {
		room := make(chan struct{})
		s.room = room
		s.mutex.Unlock()
		select {
		case <-room:
		case <-ctx.Done():
		}
		s.mutex.Lock()
	}
	added := &turn{sequencer: s, expected: 1}
	if s.first == nil {
		s.first = added
	} else {
		s.last.next = added
	}
	s.last = added
	return added
}

// divide records that a processor of the pipeline has made several batches of one, or none.
func (t *turn) divide(batches int) {
	t.sequencer.mutex.Lock()
	defer t.sequencer.mutex.Unlock()
	t.expected += batches - 1
}

// end is for a turn that has its outcome. If the pipeline dropped all of it, later ones may have been waiting.
func (t *turn) end() {
	s := t.sequencer
	s.mutex.Lock()
	defer s.mutex.Unlock()
	t.expected = 0
	if s.first == t {
		if s.dropFinished(); s.first != nil && len(s.first.held) > 0 {
			go s.flush()
		}
	}
}

func (s *sequencer) dropFinished() {
	for s.first != nil && s.first.expected <= 0 && len(s.first.held) == 0 {
		finished := s.first
		s.first, finished.next = finished.next, nil // A message that outlives its turn must not keep the later ones.
	}
}

// arrive takes a batch from the pipeline, and writes all that may now be written.
func (s *sequencer) arrive(t enginefix.Transaction) {
	own := turnOf(t.Messages)
	s.mutex.Lock()
	if own == nil || own.sequencer != s || own.expected <= 0 {
		s.mutex.Unlock()
		s.write(t)
		return
	}
	own.expected--
	own.held = append(own.held, t)
	if s.heldBatches++; own != s.first {
		size := sizeOf(t.Messages)
		own.bytes, s.heldBytes = own.bytes+size, s.heldBytes+size
	}
	s.mutex.Unlock()
	s.flush()
}

func (s *sequencer) flush() {
	s.writing.Lock()
	defer s.writing.Unlock()
	for ready := s.takeReady(); len(ready) > 0; ready = s.takeReady() {
		for _, t := range ready {
			s.write(t)
		}
	}
}

func (s *sequencer) takeReady() (ready []enginefix.Transaction) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if s.dropFinished(); s.first == nil {
		return nil
	}
	ready, s.first.held = s.first.held, nil
	s.heldBatches, s.heldBytes, s.first.bytes = s.heldBatches-len(ready), s.heldBytes-s.first.bytes, 0
	if s.room != nil && len(ready) > 0 {
		close(s.room)
		s.room = nil
	}
	return ready
}

func sizeOf(batch service.MessageBatch) (size int) {
	for _, message := range batch {
		size += messageSize(message)
	}
	return size
}

// messageSize estimates the memory of a message without encoding it.
func messageSize(message *service.Message) int {
	const overhead = 512
	if !message.HasBytes() {
		return overhead
	}
	content, _ := message.AsBytes()
	return overhead + len(content)
}
