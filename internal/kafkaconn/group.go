package kafkaconn

import (
	"fmt"

	"github.com/twmb/franz-go/pkg/kgo"
)

// Balancers offers every standard way to share out partitions, as a group refuses a member that has none in common with
// the others. Where all agree, partitions move cooperatively, unless `eager` prefers that they be dealt all at once.
func Balancers(eager bool) kgo.GroupOpt {
	cooperative := []kgo.GroupBalancer{kgo.CooperativeStickyBalancer()}
	others := []kgo.GroupBalancer{kgo.RangeBalancer(), kgo.RoundRobinBalancer(), kgo.StickyBalancer()}
	if eager {
		return kgo.Balancers(append(others, cooperative...)...)
	}
	return kgo.Balancers(append(cooperative, others...)...)
}

// Expired says that the records from one offset up to a log's start were deleted unread.
func Expired(offset, logStart int64) string {
	return fmt.Sprintf("%d records were lost: offsets %d to %d were deleted before they were read", logStart-offset, offset, logStart-1)
}

// PastTheEnd says that an offset lies beyond a log's end.
func PastTheEnd(offset, logEnd int64) string {
	return fmt.Sprintf("offset %d is past the log's end, %d, so the log was cut short or replaced", offset, logEnd)
}
