package kafka

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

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
	// quietPeriod is how long `stop_at_end` waits for records, before it asks whether they still exist.
	quietPeriod = 5 * time.Second
)

// session is one client's time as a consumer: it fetches into a backlog, and follows the group's rebalances.
type session struct {
	conf    inputConfig
	log     *service.Logger
	survey  survey
	backlog *backlog
	sizer   *kafkaconn.FetchSizer
	client  *kgo.Client

	positions  *positions
	assignment *assignment // nil unless the input stops at the end

	started   chan struct{} // closed once `client` is set, which the group's callbacks wait for
	stop      context.CancelFunc
	fetchDone chan struct{}
}

func openSession(ctx context.Context, conf inputConfig, log *service.Logger) (*session, error) {
	s := &session{
		conf:      conf,
		log:       log,
		backlog:   newBacklog(conf.checkpointLimit),
		sizer:     kafkaconn.NewFetchSizer(int(conf.fetchMaxBytes)),
		started:   make(chan struct{}),
		fetchDone: make(chan struct{}),
	}
	spans, err := s.surveyTopics(ctx)
	if err != nil {
		return nil, err
	}
	if conf.stopAtEnd {
		s.assignment = newAssignment(s.backlog.stopAt)
	}

	var lifetime context.Context
	lifetime, s.stop = context.WithCancel(context.Background())
	client, err := kgo.NewClient(s.options(spans)...)
	if err != nil {
		s.stop()
		return nil, err
	}
	s.client, s.backlog.client = client, client
	s.backlog.readOnly = !conf.commit
	close(s.started)
	if conf.stopAtEnd && conf.group == "" {
		s.assignment.setSpans(client, spans)
		s.assignment.add(client, nil, true)
	}
	go s.fetch(lifetime)
	return s, nil
}

// surveyTopics also proves the address and the login, before any group is joined. Without a group, it returns what is
// to be read of each partition.
func (s *session) surveyTopics(ctx context.Context) (map[partitionID]span, error) {
	client, err := s.conf.connection.Connect(ctx)
	if err != nil {
		return nil, err
	}
	defer client.Close()
	if s.survey, err = s.conf.topics.survey(ctx, kadm.NewClient(client), s.conf.committed); err != nil {
		return nil, fmt.Errorf("cannot list the topics' offsets: %w", err)
	}
	if missing := strings.Join(s.survey.missing, ", "); missing != "" {
		if s.conf.stopAtEnd {
			return nil, fmt.Errorf("%w %s", kafkamsg.ErrNoTopic, missing)
		}
		s.log.Warnf("There is no topic %s yet: waiting for it", missing)
	}
	for id, span := range s.survey.spans {
		if span.end == noOffset && (s.conf.stopAtEnd || s.conf.fromLatest) {
			return nil, fmt.Errorf("cannot find the end of partition %s, which has no leader", id)
		}
	}
	s.positions = newPositions(s.log, s.survey, s.conf.fromLatest)
	if s.conf.group != "" {
		return nil, nil
	}
	logs := s.survey.spans
	if len(s.conf.topics.pinned) > 0 { // A given offset may lie past an open transaction, where the survey ends.
		logs = listLogs(ctx, client, s.survey.topics)
	}
	return s.positions.beginWithoutGroup(s.conf.topics.pinned, logs), nil
}

func (s *session) options(spans map[partitionID]span) []kgo.Opt {
	opts := s.conf.connection.Options(s.conf.fetchOptions...)
	opts = append(opts, kafkaconn.WithLogger(s.log), kgo.MetadataMaxAge(time.Minute))
	opts = append(opts, s.sizer.Options()...)
	if len(s.survey.missing) > 0 || len(s.conf.topics.patterns) > 0 {
		opts = append(opts, kgo.MetadataMaxAge(discoveryPeriod))
	}
	opts = append(opts, s.conf.topics.options(spans)...)
	if s.conf.group == "" {
		return opts
	}
	opts = append(opts, s.conf.groupOptions...)
	return append(opts,
		kgo.WithContext(kgo.PreCommitFnContext(context.Background(), clearCommitMetadata)),
		kafkaconn.Balancers(s.conf.stopAtEnd),
		kgo.BlockRebalanceOnPoll(),
		kgo.OnPartitionsAssigned(s.onAssigned),
		kgo.AdjustFetchOffsetsFn(s.onOffsetsFetched),
		kgo.OnPartitionsRevoked(s.onRevoked),
		kgo.OnPartitionsLost(s.onLost),
	)
}

// clearCommitMetadata removes the member's id, which the client puts there. A broker whose offset.metadata.max.bytes is
// smaller would refuse every commit.
func clearCommitMetadata(request *kmsg.OffsetCommitRequest) error {
	for _, topic := range request.Topics {
		for i := range topic.Partitions {
			topic.Partitions[i].Metadata = new("")
		}
	}
	return nil
}

func (s *session) onAssigned(ctx context.Context, client *kgo.Client, assigned map[string][]int32) {
	<-s.started
	if len(assigned) > 0 {
		s.log.Infof("Group %s assigned partitions %v", s.conf.group, assigned)
	}
	if s.conf.stopAtEnd {
		s.assignment.add(client, assigned, isAssignmentWhole(ctx, client, s.conf.group, s.survey))
	}
}

// onOffsetsFetched settles where each newly assigned partition starts, and under stop_at_end where it ends.
func (s *session) onOffsetsFetched(ctx context.Context, offsets map[string]map[int32]kgo.Offset) (map[string]map[int32]kgo.Offset, error) {
	logs := listLogs(ctx, s.client, slices.Collect(maps.Keys(offsets)))
	if ctx.Err() != nil { // A rebalance cut the question short, and will bring it back.
		return nil, ctx.Err()
	}
	spans := map[partitionID]span{}
	var starts []*kgo.Record
	for topic, partitions := range offsets {
		for number, offset := range partitions {
			id, committed := partitionID{topic, number}, offset.EpochOffset().Offset
			spans[id] = s.positions.begin(id, committed, logs)
			if start := spans[id].start; start != committed && (committed >= 0 || s.conf.fromLatest) {
				partitions[number] = kgo.NewOffset().At(start)
				starts = append(starts, &kgo.Record{Topic: topic, Partition: number, Offset: start - 1, LeaderEpoch: -1})
			}
		}
	}
	// Otherwise a restart before the first commit would start at a later end, or at an offset that the log has grown to
	// hold, and skip what lies between.
	if len(starts) > 0 && s.conf.commit {
		if err := s.client.CommitRecords(ctx, starts...); err != nil {
			return nil, fmt.Errorf("cannot commit the starting offsets: %w", err)
		}
	}
	if s.conf.stopAtEnd {
		s.assignment.setSpans(s.client, spans)
	}
	return offsets, nil
}

// forget is for partitions that are being given up.
func (s *session) forget(ids []partitionID) {
	s.positions.forget(ids)
	if s.conf.stopAtEnd {
		s.assignment.remove(ids)
	}
}

func (s *session) onRevoked(ctx context.Context, client *kgo.Client, revoked map[string][]int32) {
	<-s.started
	s.forget(partitionIDs(revoked))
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
	s.forget(partitionIDs(lost))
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
		s.sizer.Resize(s.client)
		deleted := map[string]bool{}
		s.poll(ctx).EachPartition(func(p kgo.FetchTopicPartition) {
			id := partitionID{p.Topic, p.Partition}
			if records := s.positions.advance(id, p.FetchPartition); len(records) > 0 {
				s.backlog.add(id, p.HighWatermark, records)
			}
			if errors.Is(p.Err, kerr.UnknownTopicID) {
				deleted[p.Topic] = true
			} else if p.Err != nil && ctx.Err() == nil {
				s.report(id, p.Err)
			}
		})
		s.positions.seek(s.client)
		s.client.AllowRebalance()
		for topic := range deleted {
			s.startOver(topic)
		}
	}
}

// startOver forgets a deleted topic, so that a new one of the same name is read from its start. A client would keep to the
// first that it saw. The other topics keep their places.
func (s *session) startOver(topic string) {
	if s.conf.stopAtEnd {
		s.log.Warnf("Topic %s was deleted or replaced: connecting afresh, to find its end", topic)
		s.backlog.close(service.ErrNotConnected)
		return
	}
	s.log.Warnf("Topic %s was deleted or replaced: a new one will be read from its start", topic)
	s.backlog.forgetTopic(topic)
	s.positions.forgetTopic(topic)
	s.client.PurgeTopicsFromConsuming(topic)
	s.conf.topics.addAgain(s.client, topic)
}

// poll waits for records. Under stop_at_end it gives up on those that were deleted meanwhile, as none would ever come.
func (s *session) poll(ctx context.Context) kgo.Fetches {
	if !s.conf.stopAtEnd {
		return s.client.PollFetches(ctx)
	}
	patience, cancel := context.WithTimeout(ctx, quietPeriod)
	defer cancel()
	fetches := s.client.PollFetches(patience)
	if patience.Err() == nil || !errors.Is(fetches.Err0(), patience.Err()) {
		return fetches
	}
	logs := listLogs(ctx, s.client, s.survey.topics)
	s.assignment.amend(func() map[partitionID]span { return s.positions.expired(logs) })
	return nil
}

func (s *session) report(id partitionID, err error) {
	switch {
	case errors.Is(err, kafkaconn.ErrFetchTooLarge):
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
