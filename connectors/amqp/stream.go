package amqp

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"strconv"
	"time"

	amqp091 "github.com/rabbitmq/amqp091-go"

	"github.com/rp-connect-python/rp-connect-python/internal/delivery"
)

// namedOffset is what the broker takes as text: a place, or an age.
var namedOffset = regexp.MustCompile(`^(first|last|next|[1-9][0-9]*[YMDhms])$`)

func parseStreamOffset(text string) (any, error) {
	if number, err := strconv.ParseInt(text, 10, 64); err == nil && number >= 0 {
		return number, nil
	}
	if moment, err := time.Parse(time.RFC3339, text); err == nil {
		return moment, nil
	}
	if namedOffset.MatchString(text) {
		return text, nil
	}
	return nil, fmt.Errorf("%s: expected first, last, next, an offset, an RFC 3339 time or an age such as 12h, got %q", fieldStreamOffset, text)
}

// streamReader reads a stream, for the life of one session. A stream keeps its messages whatever a reader says of them, and
// an acknowledgement only asks for more.
type streamReader struct {
	*inbox
	// offset is where a later session is to start. It outlives this one.
	offset *any
}

func startStreamReader(s *session, offset *any) (*streamReader, error) {
	from := &subscription{prefetch: min(cmp.Or(s.queue.prefetch, mostMessages), mostMessages)}
	deliveries, err := s.subscribe(s.queue.consumerTag, from.prefetch, amqp091.Table{headerStreamOffset: *offset})
	if brokerMentions(err, headerStreamOffset) {
		return nil, delivery.Fatal(fmt.Errorf("%s is only for a stream: %w", fieldStreamOffset, err))
	} else if err != nil {
		return nil, err
	}
	r := &streamReader{newInbox(s), offset}
	go func() {
		defer r.lose()
		for d := range deliveries {
			if r.ledger.record(d.DeliveryTag); !r.isLost() {
				r.update(func() { r.add(&arrival{Delivery: d, from: from}) })
			}
		}
	}()
	return r, nil
}

func (r *streamReader) receive(ctx context.Context) (*batch, error) {
	b, err := r.inbox.receive(ctx)
	if err != nil {
		return nil, err
	}
	tags := make([]uint64, len(b.arrivals))
	for i, a := range b.arrivals {
		tags[i] = a.DeliveryTag
	}
	r.ledger.acknowledge(tags)
	if last, ok := b.arrivals[len(tags)-1].Headers[headerStreamOffset].(int64); ok {
		*r.offset = last + 1
	}
	return b, nil
}

func (r *streamReader) settle(b *batch, _ []delivery.Outcome) {
	r.update(func() { r.advance(b, ended) })
}

// drain gives nothing more, since the stream keeps what has arrived.
func (r *streamReader) drain() { go r.close() }

func (r *streamReader) stop() { r.close() }
