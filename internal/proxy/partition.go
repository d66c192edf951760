package proxy

import (
	"container/list"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// partition follows one assigned partition's records from fetched, through pending, to acknowledged.
// Its dispatcher's lock guards it.
type partition struct {
	id      int32
	acks    ackSet
	stored  position                // the last commit known to have succeeded
	ready   []*kgo.Record           // fetched and not yet offered; the first is never one to skip
	pending map[int64]*list.Element // of *offer, by offset
	passed  int64                   // every offset below is pending or acknowledged
	fetched int64                   // the offset after the last fetched record
	paused  bool                    // fetching is paused until ready is empty
	leaving bool                    // being handed over, so nothing more is offered
}

// offer is a message that a caller has and has not acknowledged.
type offer struct {
	record *kgo.Record
	from   *partition
	due    time.Time
}

func newPartition(id int32, acks ackSet, stored position) *partition {
	return &partition{
		id: id, acks: acks, stored: stored,
		pending: map[int64]*list.Element{},
		passed:  acks.floor, fetched: acks.floor,
	}
}

func (p *partition) push(records []*kgo.Record) {
	p.ready = append(p.ready, records...)
	p.fetched = records[len(records)-1].Offset + 1
	p.skip()
}

func (p *partition) pop() *kgo.Record {
	record := p.ready[0]
	p.advance()
	p.skip()
	return record
}

func (p *partition) advance() {
	p.passed = p.ready[0].Offset + 1
	p.ready[0] = nil
	p.ready = p.ready[1:]
}

// skip moves to the next record that needs a caller. Offsets that no caller will see (compacted, expired, aborted,
// or a transaction's marker) count as acknowledged, or they would hold the commit back for ever.
func (p *partition) skip() {
	for len(p.ready) > 0 {
		next := p.ready[0]
		p.acks.add(p.passed, next.Offset)
		if !next.Attrs.IsControl() && !p.acks.has(next.Offset) {
			return
		}
		p.acks.add(next.Offset, next.Offset+1)
		p.advance()
	}
}

// rewind forgets all that is known from offset on, and removes the offers concerned from offers.
// A log that was truncated gives those offsets to new records.
func (p *partition) rewind(offset int64, offers *list.List) {
	p.acks.forgetFrom(offset)
	p.passed = min(p.passed, offset)
	p.ready = slices.DeleteFunc(p.ready, func(r *kgo.Record) bool { return r.Offset >= offset })
	for pending, element := range p.pending {
		if pending >= offset {
			offers.Remove(element)
			delete(p.pending, pending)
		}
	}
}
