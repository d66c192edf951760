package worker

import (
	"bytes"
	"math/rand/v2"
	"testing"
)

// The request's box is copied to the reply's a byte at a time, in any order, as a CPU may show another's writes.
func TestAReplyArrivesOnlyOnceItIsWhole(t *testing.T) {
	box, file, err := newMailbox()
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = file.Close() }()
	source := rand.NewChaCha8([32]byte{1})
	random := rand.New(source)
	for round := range 300 {
		sent := make([]byte, 1+random.IntN(200))
		_, _ = source.Read(sent)
		box.post(7, sent)
		for _, i := range random.Perm(boxHeader + len(sent)) {
			if _, reply, arrived := box.take(); arrived && !bytes.Equal(reply, sent) {
				t.Fatalf("round %d: sent %x, and took %x", round, sent, reply)
			}
			box.memory[boxSize+i] = box.memory[i]
		}
		if note, reply, arrived := box.take(); !arrived || note != 7 || !bytes.Equal(reply, sent) {
			t.Fatalf("round %d: sent %x, and took %x with note %d, arrived: %v", round, sent, reply, note, arrived)
		}
	}
	if !box.post(0, make([]byte, boxSize-boxHeader)) || box.post(0, make([]byte, boxSize-boxHeader+1)) {
		t.Error("a box must take what fits, and no more")
	}
}
