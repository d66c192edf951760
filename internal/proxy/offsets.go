package proxy

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/rp-connect-python/rp-connect-python/internal/proxy/pb"
)

// The two negative values that a group's offset can have.
const (
	offsetNone   = -1
	offsetOldest = -2
)

type lister func(context.Context, ...string) (kadm.ListedOffsets, error)

// listOffsets returns one of kadm's listings by partition. With an error, it still has the partitions that answered.
func listOffsets(ctx context.Context, list lister, topic string) (map[int32]int64, error) {
	listed, err := list(ctx, topic)
	offsets := map[int32]int64{}
	for id, entry := range listed[topic] {
		if entry.Err == nil {
			offsets[id] = entry.Offset
		}
	}
	return offsets, cmp.Or(err, listed.Error())
}

func (c *cluster) getOffsets(ctx context.Context, request *pb.GetOffsetsRq) (*pb.GetOffsetsRs, error) {
	if err := cmp.Or(checkTopic(request.Topic, codes.NotFound), checkGroup(request.Group)); err != nil {
		return nil, err
	}
	// Commits are read first, so that none is past the end that is read.
	commits, err := c.admin.FetchOffsets(ctx, request.Group)
	if err != nil && !errors.Is(err, kerr.GroupIDNotFound) {
		return nil, err
	}
	begins, beginsErr := listOffsets(ctx, c.admin.ListStartOffsets, request.Topic)
	ends, err := listOffsets(ctx, c.admin.ListEndOffsets, request.Topic)
	if err := cmp.Or(beginsErr, err); err != nil {
		return nil, topicError(request.Topic, err)
	}
	response := &pb.GetOffsetsRs{}
	for _, id := range slices.Sorted(maps.Keys(begins)) {
		stored := position{offset: offsetNone}
		if commit, ok := commits.Lookup(request.Topic, id); commit.Err != nil {
			return nil, commit.Err
		} else if ok {
			stored = position{commit.At, commit.Metadata}
		}
		response.Offsets = append(response.Offsets, describeOffset(id, begins[id], ends[id], stored))
	}
	return response, nil
}

func describeOffset(id int32, begin, end int64, stored position) *pb.PartitionOffset {
	acks := stored.acks(math.MaxInt64)
	described := &pb.PartitionOffset{
		Partition: id, Begin: begin, End: end, Count: end - begin,
		Offset: stored.offset, Metadata: validText(stored.metadata), SparseAcks: acks.String(),
	}
	switch stored.offset {
	case offsetNone:
	case offsetOldest:
		described.Lag = described.Count
	default:
		described.Lag = end - stored.offset
	}
	return described
}

func (c *cluster) setOffsets(ctx context.Context, request *pb.SetOffsetsRq) (*pb.SetOffsetsRs, error) {
	if err := cmp.Or(checkTopic(request.Topic, codes.NotFound), checkGroup(request.Group)); err != nil {
		return nil, err
	}
	ends, err := listOffsets(ctx, c.admin.ListEndOffsets, request.Topic)
	if err != nil {
		return nil, topicError(request.Topic, err)
	}
	var offsets kadm.Offsets
	for _, o := range request.Offsets {
		if _, exists := ends[o.Partition]; !exists {
			return nil, status.Errorf(codes.NotFound, "topic %q has %d partitions, so no partition %d", request.Topic, len(ends), o.Partition)
		}
		if o.Offset < offsetOldest {
			return nil, status.Errorf(codes.InvalidArgument, "partition %d: offset must be -2 or more, not %d", o.Partition, o.Offset)
		}
		offsets.Add(kadm.Offset{Topic: request.Topic, Partition: o.Partition, At: o.Offset, LeaderEpoch: -1, Metadata: o.Metadata})
	}
	if len(offsets) == 0 {
		return &pb.SetOffsetsRs{}, nil
	}

	// Kafka lets an outsider commit only for a group with no members.
	resume := c.consumers.suspend(request.Group)
	defer resume()
	committed, err := c.admin.CommitOffsets(ctx, request.Group, offsets)
	if err = cmp.Or(err, committed.Error()); errors.Is(err, kerr.UnknownMemberID) {
		return nil, fmt.Errorf("group %q has members outside this proxy: stop them before setting its offsets", request.Group)
	}
	return &pb.SetOffsetsRs{}, err
}
