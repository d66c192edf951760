package kafka

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/rp-connect-python/rp-connect-python/internal/kafkaconn"
	"github.com/rp-connect-python/rp-connect-python/internal/kafkamsg"
)

const (
	// drainTimeout bounds a rebalance's wait for batches in the pipeline. The group allows 60 s in all.
	drainTimeout = 45 * time.Second
	// commitTimeout bounds a commit that something waits for.
	commitTimeout = 10 * time.Second
	// discoveryPeriod is how often to look for new topics, where some are expected.
	discoveryPeriod = 2 * time.Second
)

// session is one client's time as a consumer: it fetches into a backlog, and follows the group's rebalances.
type session struct {
	conf    inputConfig
	log     *service.Logger
	survey  survey
	backlog *backlog
	sizer   *fetchSizer
	client  *kgo.Client

	started   chan struct{} // closed once `client` is set, which the group's callbacks wait for
	stop      context.CancelFunc
	fetchDone chan struct{}
}

func openSession(ctx context.Context, conf inputConfig, log *service.Logger) (*session, error) {
	s := &session{
		conf:      conf,
		log:       log,
		backlog:   newBacklog(conf.checkpointLimit),
		sizer:     newFetchSizer(int(conf.fetchMaxBytes)),
		started:   make(chan struct{}),
		fetchDone: make(chan struct{}),
	}
	if err := s.surveyTopics(ctx); err != nil {
		return nil, err
	}

	var lifetime context.Context
	lifetime, s.stop = context.WithCancel(context.Background())
	client, err := kgo.NewClient(s.options()...)
	if err != nil {
		s.stop()
		return nil, err
	}
	s.client, s.backlog.client = client, client
	s.backlog.readOnly = !conf.commit
	close(s.started)
	if conf.stopAtEnd && conf.group == "" {
		s.backlog.stopAt(s.spansWithoutGroup())
	}
	go s.fetch(lifetime)
	return s, nil
}

// surveyTopics also proves the address and the login, before any group is joined.
func (s *session) surveyTopics(ctx context.Context) error {
	client, err := s.conf.connection.Connect(ctx)
	if err != nil {
		return err
	}
	defer client.Close()
	if s.survey, err = s.conf.topics.survey(ctx, kadm.NewClient(client), s.conf.committed); err != nil {
		return fmt.Errorf("cannot list the topics' offsets: %w", err)
	}
	if missing := strings.Join(s.survey.missing, ", "); missing != "" {
		if s.conf.stopAtEnd {
			return fmt.Errorf("%w %s", kafkamsg.ErrNoTopic, missing)
		}
		s.log.Warnf("There is no topic %s yet: waiting for it", missing)
	}
	for id, span := range s.survey.spans {
		if span.end == noOffset && (s.conf.stopAtEnd || s.conf.fromLatest) {
			return fmt.Errorf("cannot find the end of partition %s, which has no leader", id)
		}
	}
	return nil
}

func (s *session) options() []kgo.Opt {
	opts := s.conf.connection.Options(s.conf.fetchOptions...)
	opts = append(opts, kafkaconn.WithLogger(s.log), kgo.MetadataMaxAge(time.Minute))
	opts = append(opts, s.sizer.options()...)
	if len(s.survey.missing) > 0 || len(s.conf.topics.patterns) > 0 {
		opts = append(opts, kgo.MetadataMaxAge(discoveryPeriod))
	}
	start := kgo.NewOffset().AtStart()
	if s.conf.fromLatest {
		start = kgo.NewOffset().AfterMilli(time.Now().UnixMilli())
	}
	if s.conf.group == "" {
		return append(opts, s.conf.topics.options(start)...)
	}

	// With `range` on offer, a group can be shared with clients that know no other way.
	balancers := kgo.Balancers(kgo.CooperativeStickyBalancer(), kgo.RangeBalancer())
	if s.conf.stopAtEnd {
		// A cooperative assignment comes in instalments, so a member could end before it has had its share.
		balancers = kgo.Balancers(kgo.RangeBalancer())
	}
	opts = append(opts, s.conf.groupOptions...)
	opts = append(opts, s.conf.topics.options(kgo.NewOffset().AtStart())...)
	return append(opts,
		balancers,
		kgo.BlockRebalanceOnPoll(),
		kgo.OnPartitionsAssigned(s.onAssigned),
		kgo.AdjustFetchOffsetsFn(s.onOffsetsFetched),
		kgo.OnPartitionsRevoked(s.onRevoked),
		kgo.OnPartitionsLost(s.onLost),
	)
}

// unread is what lies between an offset (or noOffset) and the end that a partition had at the start.
// A partition that was created since is all new, even to `start_offset: latest`.
func (s *session) unread(id partitionID, offset int64) span {
	unread := s.survey.spans[id]
	if offset >= 0 {
		unread.start = max(unread.start, offset)
	} else if s.conf.fromLatest {
		unread.start = unread.end
	}
	return unread
}

func (s *session) spansWithoutGroup() map[partitionID]span {
	spans := map[partitionID]span{}
	for id := range s.survey.spans {
		offset, pinned := s.conf.topics.pinned[id]
		if !pinned {
			offset = noOffset
		}
		spans[id] = s.unread(id, offset)
	}
	return spans
}

func (s *session) onAssigned(_ context.Context, _ *kgo.Client, assigned map[string][]int32) {
	<-s.started
	if len(assigned) > 0 {
		s.log.Infof("Group %s assigned partitions %v", s.conf.group, assigned)
	} else if s.conf.stopAtEnd {
		s.backlog.stopAt(nil)
	}
}

// onOffsetsFetched settles where each newly assigned partition starts, and under stop_at_end where it ends.
func (s *session) onOffsetsFetched(ctx context.Context, offsets map[string]map[int32]kgo.Offset) (map[string]map[int32]kgo.Offset, error) {
	spans := map[partitionID]span{}
	var starts []*kgo.Record
	for topic, partitions := range offsets {
		for number, offset := range partitions {
			id, committed := partitionID{topic, number}, offset.EpochOffset().Offset
			spans[id] = s.unread(id, committed)
			if committed < 0 && s.conf.fromLatest {
				partitions[number] = kgo.NewOffset().At(spans[id].start)
				starts = append(starts, &kgo.Record{Topic: topic, Partition: number, Offset: spans[id].start - 1, LeaderEpoch: -1})
			}
		}
	}
	// Otherwise a restart before the first commit would start at a later end, and skip what lies between.
	if len(starts) > 0 && s.conf.commit {
		if err := s.client.CommitRecords(ctx, starts...); err != nil {
			return nil, fmt.Errorf("cannot commit the starting offsets: %w", err)
		}
	}
	if s.conf.stopAtEnd {
		s.backlog.stopAt(spans)
	}
	return offsets, nil
}

func (s *session) onRevoked(ctx context.Context, client *kgo.Client, revoked map[string][]int32) {
	<-s.started
	drain, cancel := context.WithTimeout(ctx, drainTimeout)
	defer cancel()
	s.backlog.revoke(drain, partitionIDs(revoked))

	ctx, cancel = context.WithTimeout(ctx, commitTimeout)
	defer cancel()
	if err := client.CommitMarkedOffsets(ctx); err != nil {
		s.log.Warnf("Cannot commit offsets, so some records will be read again: %v", err)
	}
}

// onLost neither waits nor commits: the partitions already belong to others.
func (s *session) onLost(ctx context.Context, _ *kgo.Client, lost map[string][]int32) {
	<-s.started
	now, cancel := context.WithCancel(ctx)
	cancel()
	s.backlog.revoke(now, partitionIDs(lost))
}

func partitionIDs(byTopic map[string][]int32) (ids []partitionID) {
	for topic, numbers := range byTopic {
		for _, number := range numbers {
			ids = append(ids, partitionID{topic, number})
		}
	}
	return ids
}

func (s *session) fetch(ctx context.Context) {
	defer close(s.fetchDone)
	for s.backlog.awaitRoom(ctx) == nil {
		s.client.UpdateFetchMaxBytes(s.sizer.next())
		s.client.PollFetches(ctx).EachPartition(func(p kgo.FetchTopicPartition) {
			id := partitionID{p.Topic, p.Partition}
			if len(p.Records) > 0 {
				s.backlog.add(id, p.HighWatermark, p.Records)
			}
			if p.Err != nil && ctx.Err() == nil {
				s.report(id, p.Err)
			}
		})
		s.client.AllowRebalance()
	}
}

func (s *session) report(id partitionID, err error) {
	switch {
	case errors.Is(err, errFetchTooLarge):
	case errors.Is(err, kerr.UnknownTopicID):
		// A client keeps to the first topic that it saw under a name.
		s.log.Warnf("Topic %s was deleted or replaced: connecting afresh", id.topic)
		s.backlog.close(service.ErrNotConnected)
	case id.topic == "":
		s.log.Errorf("Cannot consume: %v", err)
	default:
		s.log.Errorf("Cannot read partition %s: %v", id, err)
	}
}

// close commits what was acknowledged, by way of onRevoked, and leaves the group.
func (s *session) close() {
	s.backlog.close(service.ErrNotConnected)
	s.stop()
	<-s.fetchDone
	s.client.CloseAllowingRebalance()
}
