package delivery

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"testing"

	"github.com/redpanda-data/benthos/v4/public/service"
)

func TestTracingARejectionToItsSources(t *testing.T) {
	cause := errors.New("refused")
	naming := func(written service.MessageBatch, err error, indexes ...int) error {
		partial := service.NewBatchError(written, err)
		for _, i := range indexes {
			partial = partial.Failed(i, err)
		}
		return partial
	}
	merged := func(batch service.MessageBatch) *service.Message {
		return batch[0].WithContext(Merge(t.Context(), batch)(batch[0].Context()))
	}
	all := func(b blame) map[int]blame { return map[int]blame{0: b, 1: b, 2: b} }

	for name, c := range map[string]struct {
		// write gets copies of three messages. It returns what was written, and the output's error.
		write func(service.MessageBatch) (service.MessageBatch, error)
		want  map[int]blame
	}{
		"the whole write": {func(b service.MessageBatch) (service.MessageBatch, error) { return b, cause }, all(shared)},
		"a write of one":  {func(b service.MessageBatch) (service.MessageBatch, error) { return b[1:2], cause }, map[int]blame{1: alone}},
		"a part of the batch": {
			func(b service.MessageBatch) (service.MessageBatch, error) { return b[1:], cause }, map[int]blame{1: shared, 2: shared},
		},
		"one named message": {
			func(b service.MessageBatch) (service.MessageBatch, error) { return b, naming(b, cause, 2) }, map[int]blame{2: alone},
		},
		"the second copy of a message": {func(b service.MessageBatch) (service.MessageBatch, error) {
			b = append(b, b[0].Copy())
			return b, naming(b, cause, 3)
		}, map[int]blame{0: alone}},
		"an error that names none": {func(b service.MessageBatch) (service.MessageBatch, error) { return b, naming(b, cause) }, all(shared)},
		"an error that names other messages": {
			func(b service.MessageBatch) (service.MessageBatch, error) { return b, naming(b.Copy(), cause, 0) }, all(shared),
		},
		"a merged message": {func(b service.MessageBatch) (service.MessageBatch, error) {
			b = service.MessageBatch{merged(b[:2]), b[2]}
			return b, naming(b, cause, 0)
		}, map[int]blame{0: alone, 1: alone}},
		"a message with no origin": {
			func(service.MessageBatch) (service.MessageBatch, error) {
				return service.MessageBatch{service.NewMessage(nil)}, cause
			}, all(shared),
		},
		"messages that failed together": {
			func(b service.MessageBatch) (service.MessageBatch, error) { return b, naming(b, Shared(cause), 0, 1) }, map[int]blame{0: shared, 1: shared},
		},
		"a lost connection": {func(b service.MessageBatch) (service.MessageBatch, error) {
			return b[:1], fmt.Errorf("writing: %w", &net.OpError{Err: cause})
		}, map[int]blame{0: transient}},
		"an abandoned write": {func(b service.MessageBatch) (service.MessageBatch, error) { return b, context.Canceled }, all(unfinished)},
	} {
		batch := track(service.MessageBatch{service.NewMessage(nil), service.NewMessage(nil), service.NewMessage(nil)})
		for i, o := range batch.origins {
			o.number = int64(i)
		}
		written, err := c.write(copiesOf(batch.origins))
		recordRejection(written, err, "output")
		got := map[int]blame{}
		for _, o := range batch.trace(batch.origins, err) {
			got[int(o.number)] = o.rejection.blame
		}
		if !maps.Equal(got, c.want) {
			t.Errorf("%s: got %v, want %v", name, got, c.want)
		}
	}
}
