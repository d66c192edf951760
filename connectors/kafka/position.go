package kafka

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/rp-connect-python/rp-connect-python/internal/kafkaconn"
)

// listTimeout bounds a question about the logs. A partition with no leader would hold up the others.
const listTimeout = 5 * time.Second

// positions decides where each partition is read from, follows it from there, and warns of records that are gone.
type positions struct {
	log        *service.Logger
	fromLatest bool

	mu       sync.Mutex
	surveyed map[partitionID]span
	// unread is from the next offset to be fetched, to the end at which `stop_at_end` stops.
	unread map[partitionID]span
	// unsought are the partitions that the client may still be reading from the log's start, and not from their own.
	unsought map[partitionID]bool
	// behind are those where it has just been seen to.
	behind []partitionID
}

func newPositions(log *service.Logger, found survey, fromLatest bool) *positions {
	return &positions{
		log: log, surveyed: maps.Clone(found.spans), fromLatest: fromLatest,
		unread: map[partitionID]span{}, unsought: map[partitionID]bool{},
	}
}

// begin returns what is to be read of a partition, given its offset (or noOffset) and the logs as they are now. An offset
// that is outside the log counts as none. A partition that was created after the survey is all new, even to `latest`.
func (p *positions) begin(id partitionID, offset int64, logs map[partitionID]span) span {
	p.mu.Lock()
	defer p.mu.Unlock()
	unread := p.surveyed[id]
	if p.fromLatest {
		unread.start = unread.end
	}
	var fault string
	now, answered := logs[id]
	if answered && now.end != noOffset {
		unread = span{min(max(unread.start, now.start), now.end), min(unread.end, now.end)}
		if !p.fromLatest {
			unread.start = now.start
		}
		if offset > now.end {
			fault = kafkaconn.PastTheEnd(offset, now.end)
		} else if offset >= 0 && offset < now.start {
			fault = kafkaconn.Expired(offset, now.start)
		}
	}
	switch {
	case fault != "" && p.fromLatest:
		p.log.Warnf("Partition %s: %s. Starting at the latest offset, %d, which skips the %d records that the log holds before it",
			id, fault, unread.start, unread.start-now.start)
	case fault != "":
		p.log.Warnf("Partition %s: %s. Starting at the earliest offset, %d", id, fault, unread.start)
	case offset >= 0:
		unread.start = offset
	}
	p.unread[id] = unread
	return unread
}

// beginWithoutGroup begins every surveyed partition. A client can be told where a pinned one starts, but it has one
// starting point for all the rest, and that must be the log's start, for the sake of those that are created later.
func (p *positions) beginWithoutGroup(pinned map[partitionID]int64, logs map[partitionID]span) map[partitionID]span {
	for id, surveyed := range p.surveyed {
		offset, isPinned := pinned[id]
		if !isPinned {
			offset = noOffset
		}
		if p.begin(id, offset, logs).start > surveyed.start && !isPinned && p.fromLatest {
			p.unsought[id] = true
		}
	}
	return maps.Clone(p.unread)
}

func (p *positions) forget(ids []partitionID) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, id := range ids {
		delete(p.unread, id)
	}
}

// forgetTopic makes a topic count as one that was created after the survey.
func (p *positions) forgetTopic(topic string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	maps.DeleteFunc(p.surveyed, func(id partitionID, _ span) bool { return id.topic == topic })
	maps.DeleteFunc(p.unread, func(id partitionID, _ span) bool { return id.topic == topic })
	maps.DeleteFunc(p.unsought, func(id partitionID, _ bool) bool { return id.topic == topic })
}

// advance returns the fetched records that are wanted, and moves past them.
func (p *positions) advance(id partitionID, fetched kgo.FetchPartition) []*kgo.Record {
	records := fetched.Records
	if len(records) == 0 {
		return nil
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	unread, known := p.unread[id]
	if p.unsought[id] {
		delete(p.unsought, id)
		first := slices.IndexFunc(records, func(r *kgo.Record) bool { return r.Offset >= unread.start })
		if first < 0 {
			p.behind = append(p.behind, id)
			return nil
		}
		records = records[first:]
	}
	// The log's start can pass records after they were read for this fetch. A gap within the log is no loss.
	if gone := min(fetched.LogStartOffset, records[0].Offset); known && unread.start >= 0 && gone > unread.start {
		p.warnExpired(id, unread.start, gone)
	}
	p.unread[id] = span{records[len(records)-1].Offset + 1, unread.end}
	return records
}

// seek moves the client on in the partitions where it fetched only records before the start, and in those still to come.
func (p *positions) seek(client *kgo.Client) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.behind) == 0 {
		return
	}
	offsets := map[string]map[int32]kgo.EpochOffset{}
	for _, id := range slices.AppendSeq(p.behind, maps.Keys(p.unsought)) {
		setOffset(offsets, id, kgo.EpochOffset{Epoch: -1, Offset: p.unread[id].start})
	}
	p.behind = nil
	client.SetOffsets(offsets)
}

func setOffset[T any](offsets map[string]map[int32]T, id partitionID, offset T) {
	if offsets[id.topic] == nil {
		offsets[id.topic] = map[int32]T{}
	}
	offsets[id.topic][id.number] = offset
}

func (p *positions) warnExpired(id partitionID, offset, logStart int64) {
	p.log.Warnf("Partition %s: %s. Going on from offset %d", id, kafkaconn.Expired(offset, logStart), logStart)
}

// expired returns the partitions whose unread records have all been deleted. No fetch would ever reach their ends.
func (p *positions) expired(logs map[partitionID]span) map[partitionID]span {
	p.mu.Lock()
	defer p.mu.Unlock()
	expired := map[partitionID]span{}
	for id, unread := range p.unread {
		if now, found := logs[id]; found && unread.start < unread.end && unread.end <= now.start {
			p.warnExpired(id, unread.start, now.start)
			expired[id] = span{now.start, unread.end}
			p.unread[id] = expired[id]
		}
	}
	return expired
}

// listLogs returns the first offset and the high watermark of each partition that answers.
func listLogs(ctx context.Context, client *kgo.Client, topics []string) map[partitionID]span {
	ctx, cancel := context.WithTimeout(ctx, listTimeout)
	defer cancel()
	logs, _ := listSpans(ctx, kadm.NewClient(client), topics, false)
	maps.DeleteFunc(logs, func(_ partitionID, log span) bool { return log.end == noOffset })
	return logs
}

// listSpans gives noOffset for a partition that has no leader just now. With `committed`, a span ends before the first
// open transaction.
func listSpans(ctx context.Context, admin *kadm.Client, topics []string, committed bool) (map[partitionID]span, error) {
	spans := map[partitionID]span{}
	if len(topics) == 0 { // To kadm, no topics means all of them.
		return spans, nil
	}
	listEnds := admin.ListEndOffsets
	if committed {
		listEnds = admin.ListCommittedOffsets
	}
	var (
		starts, ends       kadm.ListedOffsets
		startsErr, endsErr error
		both               sync.WaitGroup
	)
	both.Go(func() { starts, startsErr = admin.ListStartOffsets(ctx, topics...) })
	ends, endsErr = listEnds(ctx, topics...)
	both.Wait()
	ends.Each(func(end kadm.ListedOffset) {
		start, found := starts.Lookup(end.Topic, end.Partition)
		if !found || start.Err != nil || end.Err != nil {
			start.Offset, end.Offset = noOffset, noOffset
		}
		spans[partitionID{end.Topic, end.Partition}] = span{start.Offset, max(start.Offset, end.Offset)}
	})
	return spans, errors.Join(startsErr, endsErr)
}
