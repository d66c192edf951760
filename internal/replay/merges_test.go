package replay

import (
	"errors"
	"testing"

	"github.com/redpanda-data/benthos/v4/public/service"
)

func TestAFailureThatCannotBeTracedFailsTheWholeBatch(t *testing.T) {
	source := service.MessageBatch{service.NewMessage(nil), service.NewMessage(nil)}
	indexer, cause := source.Index(), errors.New("refused")
	reject := func(written ...*service.Message) []error {
		return Failures(service.NewBatchError(written, cause).Failed(0, cause), indexer, 2)
	}

	if got := reject(source[1].Copy(), source[0].Copy()); got[0] != nil || got[1] == nil {
		t.Errorf("a copy failed: got %v", got)
	}
	if got := reject(service.NewMessage(nil), source[1].Copy(), source[0].Copy()); got[0] == nil || got[1] == nil {
		t.Errorf("a new message failed: got %v", got)
	}
	if got := reject(source[1].Copy(), service.NewMessage(nil), source[0].Copy()); got[0] == nil || got[1] == nil {
		t.Errorf("a copy failed beside a new message: got %v", got)
	}
}
