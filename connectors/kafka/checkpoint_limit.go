package kafka

import (
	"fmt"

	"github.com/redpanda-data/benthos/v4/public/service"
)

const defaultCheckpointLimit = 1024

// checkpointLimit bounds the records of a partition that are in flight in any order.
type checkpointLimit struct {
	records    int  // 0 keeps the order, with one batch at a time
	countsHeld bool // whether records that something downstream holds count too
}

// parseCheckpointLimit keeps to a limit that the user has set. The default one must not starve a window.
func parseCheckpointLimit(unordered *service.ParsedConfig) (checkpointLimit, error) {
	if !unordered.Contains(fieldCheckpointLimit) {
		return checkpointLimit{records: defaultCheckpointLimit}, nil
	}
	records, err := unordered.FieldInt(fieldCheckpointLimit)
	if err == nil && records < 1 {
		err = fmt.Errorf("%s.%s must be at least 1, not %d", fieldUnordered, fieldCheckpointLimit, records)
	}
	return checkpointLimit{records: records, countsHeld: true}, err
}
