package proxy

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/rp-connect-python/rp-connect-python/internal/kafkaconn"
)

// handoverGrace is how long a partition that is being given up waits for the acknowledgements of its pending messages.
const handoverGrace = 2 * time.Second

const maxFetchBytes = 8 << 20

type groupTopic struct{ group, topic string }

// subscription is one member of a consumer group, reading one topic into a dispatcher.
// A group that consumes several topics has a member for each, so that each can come and go alone.
type subscription struct {
	groupTopic
	*dispatcher
	cluster *cluster
	log     *service.Logger
	client  *kgo.Client
	sizer   *kafkaconn.FetchSizer
	origin  *origin

	stop     context.CancelFunc
	started  chan struct{} // closed once the starting point is fixed, or startErr is set
	startErr error
	done     chan struct{} // closed once the group is left

	// committing keeps an older position from overtaking a newer one. Take it before the dispatcher's lock.
	committing sync.Mutex
	// metadataBytes is the most that a commit may say of acknowledged spans. `committing` guards it.
	metadataBytes int
}

// subscribe starts a subscription, which calls forget when it has ended.
func subscribe(c *cluster, key groupTopic, forget func()) *subscription {
	ctx, stop := context.WithCancel(context.Background())
	s := &subscription{
		groupTopic: key,
		cluster:    c,
		log:        c.log.With("group", key.group, "topic", key.topic),
		sizer:      kafkaconn.NewFetchSizer(maxFetchBytes),
		stop:       stop,
		started:    make(chan struct{}),
		done:       make(chan struct{}),

		metadataBytes: maxMetadataBytes,
	}
	s.dispatcher = newDispatcher(c.settings, s.pauseFetching)
	go func() {
		defer close(s.done)
		defer forget()
		s.run(ctx)
	}()
	return s
}

func (s *subscription) run(ctx context.Context) {
	clientCtx, disconnect := context.WithCancel(context.Background())
	defer disconnect()
	if s.startErr = s.join(ctx, clientCtx); ctx.Err() != nil && s.startErr != nil {
		s.startErr = errClosed
	}
	close(s.started)
	if s.startErr != nil {
		return
	}
	s.log.Info("Joining the group")

	var background sync.WaitGroup
	background.Go(func() { s.pump(ctx) })
	background.Go(func() { s.maintain(ctx) })
	<-ctx.Done()
	s.close()
	background.Wait()

	s.handOver(s.assigned())
	leaveCtx, cancel := context.WithTimeout(clientCtx, requestTimeout)
	defer cancel()
	if err := s.client.LeaveGroupContext(leaveCtx); err != nil {
		s.log.Warnf("Could not tell the broker of leaving the group: %v", err)
	}
	disconnect()
	s.client.CloseAllowingRebalance()
	s.log.Info("Left the group")
}

func (s *subscription) join(ctx, clientCtx context.Context) (err error) {
	if s.origin, err = newOrigin(ctx, s.cluster, s.topic, s.log); err != nil {
		return err
	}
	s.client, err = s.cluster.connect(append(s.sizer.Options(),
		kgo.WithContext(clientCtx),
		kgo.ConsumerGroup(s.group),
		kgo.ConsumeTopics(s.topic),
		kafkaconn.Balancers(false),
		kgo.SessionTimeout(s.settings.SessionTimeout),
		kgo.HeartbeatInterval(min(time.Second, s.settings.SessionTimeout/3)),
		kgo.MetadataMaxAge(30*time.Second),
		kgo.FetchIsolationLevel(kgo.ReadCommitted()),
		kgo.KeepControlRecords(),
		kgo.FetchMaxWait(500*time.Millisecond), // A resumed partition waits for the fetch in flight.
		kgo.DisableAutoCommit(),
		kgo.BlockRebalanceOnPoll(),
		kgo.OnOffsetsFetched(s.origin.noteCommits),
		kgo.AdjustFetchOffsetsFn(s.onAssigned),
		kgo.OnPartitionsRevoked(func(_ context.Context, _ *kgo.Client, revoked map[string][]int32) {
			<-s.started
			s.handOver(revoked[s.topic])
		}),
		kgo.OnPartitionsLost(func(_ context.Context, _ *kgo.Client, lost map[string][]int32) {
			s.abandon(lost[s.topic])
		}),
	)...)
	return err
}

// onAssigned gives each new partition an exact starting offset. The next commit stores it, before any
// acknowledgement, or a restart would jump to a later "newest".
func (s *subscription) onAssigned(
	ctx context.Context, offsets map[string]map[int32]kgo.Offset,
) (map[string]map[int32]kgo.Offset, error) {
	partitions, err := s.origin.open(ctx, slices.Collect(maps.Keys(offsets[s.topic])))
	for _, p := range partitions {
		offsets[s.topic][p.id] = kgo.NewOffset().At(p.acks.floor)
		s.assign(p)
	}
	return offsets, err
}

func (s *subscription) abandon(ids []int32) {
	s.committing.Lock()
	defer s.committing.Unlock()
	s.drop(ids)
}

func (s *subscription) handOver(ids []int32) {
	if len(ids) == 0 {
		return
	}
	s.retire(ids, handoverGrace)
	s.committing.Lock()
	defer s.committing.Unlock()
	s.commit()
	s.drop(ids)
}

func (s *subscription) pauseFetching(id int32, paused bool) {
	partitions := map[string][]int32{s.topic: {id}}
	if paused {
		s.client.PauseFetchPartitions(partitions)
	} else {
		s.client.ResumeFetchPartitions(partitions)
	}
}

func (s *subscription) pump(ctx context.Context) {
	for s.awaitDemand(ctx) {
		s.sizer.Resize(s.client)
		fetches, deleted := s.client.PollFetches(ctx), false
		fetches.EachPartition(func(p kgo.FetchTopicPartition) {
			if p.Err != nil && ctx.Err() == nil && !errors.Is(p.Err, kafkaconn.ErrFetchTooLarge) {
				s.log.With("partition", p.Partition).Errorf("Could not consume: %v", p.Err)
				s.fail(p.Err)
				deleted = deleted || errors.Is(p.Err, kerr.UnknownTopicID)
			}
			// The log's start can pass records after they were read for this fetch. A gap within the log is no loss.
			if expected := s.feed(p.Partition, p.Records); expected > 0 {
				if start := min(p.LogStartOffset, p.Records[0].Offset); start > expected {
					warnOfReset(s.log, p.Partition, kafkaconn.Expired(expected, start), start)
				}
			}
		})
		s.client.AllowRebalance()
		if deleted {
			s.startOver()
		}
	}
}

// startOver forgets a deleted topic, so that a new one of the same name is read from its start.
func (s *subscription) startOver() {
	s.abandon(s.assigned())
	s.origin.fromStart.Store(true)
	s.client.PurgeTopicsFromConsuming(s.topic)
	s.client.AddConsumeTopics(s.topic)
}

// maintain commits on a timer, and stops the subscription once it is idle.
func (s *subscription) maintain(ctx context.Context) {
	commits, idleChecks := time.Tick(s.settings.CommitPeriod), time.Tick(min(time.Second, s.settings.IdleTimeout))
	for {
		select {
		case <-ctx.Done():
			return
		case <-commits:
			s.committing.Lock()
			s.commit()
			s.committing.Unlock()
		case now := <-idleChecks:
			if s.idle(now) {
				s.stop()
			}
		}
	}
}

// commit stores the positions that have moved; one that fails is still uncommitted the next time. If the broker finds
// a position's metadata too long, it tries again at once with fewer spans.
func (s *subscription) commit() {
	for tried := -1; tried != s.metadataBytes; {
		tried = s.metadataBytes
		s.send(s.uncommitted(tried))
	}
}

func (s *subscription) send(moved map[int32]position) {
	if len(moved) == 0 {
		return
	}
	offsets := map[int32]kgo.EpochOffset{}
	for id, p := range moved {
		offsets[id] = kgo.EpochOffset{Epoch: -1, Offset: p.offset}
	}
	ctx, cancel := context.WithTimeout(context.Background(), requestTimeout)
	defer cancel()
	ctx = kgo.PreCommitFnContext(ctx, func(request *kmsg.OffsetCommitRequest) error {
		for _, topic := range request.Topics {
			for i, p := range topic.Partitions {
				topic.Partitions[i].Metadata = new(moved[p.Partition].metadata)
			}
		}
		return nil
	})
	s.client.CommitOffsetsSync(ctx, map[string]map[int32]kgo.EpochOffset{s.topic: offsets},
		func(_ *kgo.Client, _ *kmsg.OffsetCommitRequest, response *kmsg.OffsetCommitResponse, err error) {
			if err == nil {
				err = s.noteCommitted(moved, response)
			}
			if err != nil && !errors.Is(err, kerr.RebalanceInProgress) {
				s.log.Warnf("Could not commit offsets: %v", err)
			}
		})
}

func (s *subscription) noteCommitted(sent map[int32]position, response *kmsg.OffsetCommitResponse) (failure error) {
	for _, topic := range response.Topics {
		for _, p := range topic.Partitions {
			switch err, size := kerr.ErrorForCode(p.ErrorCode), len(sent[p.Partition].metadata); {
			case err == nil:
				s.markStored(p.Partition, sent[p.Partition])
			case !errors.Is(err, kerr.OffsetMetadataTooLarge) || size == 0:
				failure = fmt.Errorf("partition %d: %w", p.Partition, err)
			case size <= s.metadataBytes:
				s.metadataBytes = size * 3 / 4
				s.log.Warnf("The broker's offset.metadata.max.bytes is under %d, so commits now hold %d bytes of acknowledged "+
					"ranges. Messages in later ranges may repeat", size, s.metadataBytes)
			}
		}
	}
	return failure
}
