package proxy

import (
	"fmt"
	"math"
	"slices"
	"sort"
	"strings"
)

// span is the half-open range of offsets [from, to).
type span struct{ from, to int64 }

// ackSet is the acknowledged offsets of one partition.
type ackSet struct {
	// floor is the lowest unacknowledged offset, which is what gets committed.
	floor int64
	// above is sorted, and at least one unacknowledged offset precedes each span.
	above []span
}

func (a *ackSet) has(offset int64) bool {
	i := sort.Search(len(a.above), func(i int) bool { return a.above[i].to > offset })
	return offset < a.floor || i < len(a.above) && a.above[i].from <= offset
}

// add acknowledges [from, to).
func (a *ackSet) add(from, to int64) {
	if from >= to || to <= a.floor {
		return
	}
	first := sort.Search(len(a.above), func(i int) bool { return a.above[i].to >= from })
	last := first
	for ; last < len(a.above) && a.above[last].from <= to; last++ {
		from, to = min(from, a.above[last].from), max(to, a.above[last].to)
	}
	if from <= a.floor {
		a.floor, a.above = to, slices.Delete(a.above, 0, last)
		return
	}
	a.above = slices.Replace(a.above, first, last, span{from, to})
}

// forgetFrom takes back every acknowledgement at or after offset.
func (a *ackSet) forgetFrom(offset int64) {
	a.floor = min(a.floor, offset)
	a.above = slices.DeleteFunc(a.above, func(s span) bool { return s.from >= offset })
	if n := len(a.above); n > 0 {
		a.above[n-1].to = min(a.above[n-1].to, offset)
	}
}

// String shows the spans relative to the floor, as the protocol's sparse_acks.
func (a *ackSet) String() string {
	pairs := make([]string, len(a.above))
	for i, s := range a.above {
		pairs[i] = fmt.Sprintf("%d-%d", s.from-a.floor, s.to-a.floor)
	}
	return strings.Join(pairs, ",")
}

// The stored form of an ackSet, which docs/proxy.md describes. Brokers hold it, so it cannot change.
const (
	digits    = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/"
	digitBits = 5
	digitMore = 1 << digitBits

	// maxMetadataBytes is Kafka's default offset.metadata.max.bytes.
	maxMetadataBytes = 4096
)

// position is what a commit stores for one partition.
type position struct {
	offset   int64
	metadata string
}

// position leaves out the highest spans if they do not fit in maxBytes: that can repeat messages, but loses none.
func (a *ackSet) position(maxBytes int) position {
	var text []byte
	end := a.floor
	for _, s := range a.above {
		longer := appendNumber(appendNumber(text, s.from-end), s.to-s.from)
		if len(longer) > maxBytes {
			break
		}
		text, end = longer, s.to
	}
	return position{a.floor, string(text)}
}

// acks reads a commit of a partition that ends at logEnd. Other programs keep their own notes in the metadata, and
// mistaking one for spans would skip messages, so only text that position could have written for this log counts.
func (p position) acks(logEnd int64) ackSet {
	plain := ackSet{floor: p.offset}
	if p.offset < 0 {
		return plain
	}
	var above []span
	for text, end := p.metadata, p.offset; text != ""; {
		var gap, length int64
		gap, text = cutNumber(text)
		length, text = cutNumber(text)
		if gap == 0 || length == 0 || gap > logEnd-end || length > logEnd-end-gap {
			return plain
		}
		above = append(above, span{end + gap, end + gap + length})
		end += gap + length
	}
	return ackSet{p.offset, above}
}

func appendNumber(text []byte, n int64) []byte {
	for ; n >= digitMore; n >>= digitBits {
		text = append(text, digits[n%digitMore|digitMore])
	}
	return append(text, digits[n])
}

// cutNumber returns 0 unless text starts with a positive number in its shortest form.
func cutNumber(text string) (n int64, rest string) {
	for i := range len(text) {
		digit, shift := int64(strings.IndexByte(digits, text[i])), i*digitBits
		if digit <= 0 || digit%digitMore > math.MaxInt64>>shift {
			break
		}
		n |= digit % digitMore << shift
		if digit < digitMore {
			return n, text[i+1:]
		}
	}
	return 0, ""
}
