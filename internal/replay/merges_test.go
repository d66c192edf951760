package replay

import (
	"errors"
	"testing"

	"github.com/redpanda-data/benthos/v4/public/service"
)

func TestAFailureThatCannotBeTracedFailsTheWholeBatch(t *testing.T) {
	source := service.MessageBatch{service.NewMessage(nil), service.NewMessage(nil)}
	indexer, cause := source.Index(), errors.New("refused")
	written := service.MessageBatch{source[1].Copy(), service.NewMessage(nil), source[0].Copy()}

	nack := service.NewBatchError(written, cause).Failed(0, cause)
	if got := Failures(nack, indexer, 2); got[0] != nil || got[1] == nil {
		t.Errorf("a copy failed: got %v", got)
	}
	if got := Failures(nack.Failed(1, cause), indexer, 2); got[0] == nil || got[1] == nil {
		t.Errorf("a new message failed: got %v", got)
	}
}
