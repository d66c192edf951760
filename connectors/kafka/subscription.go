package kafka

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/rp-connect-python/rp-connect-python/internal/kafkaconn"
)

const (
	noOffset       = -1
	maxPartitionID = 1_000_000
)

type partitionID struct {
	topic  string
	number int32
}

func (id partitionID) String() string { return fmt.Sprintf("%s:%d", id.topic, id.number) }

func (id partitionID) asMap() map[string][]int32 { return map[string][]int32{id.topic: {id.number}} }

// subscription is the `topics` field: whole topics by name or by pattern, and single partitions.
type subscription struct {
	names    []string
	patterns []*regexp.Regexp
	pinned   map[partitionID]int64 // where each starts, or noOffset
}

func parseSubscription(items []string, regexps bool) (subscription, error) {
	s := subscription{pinned: map[partitionID]int64{}}
	if !regexps {
		items = kafkaconn.SplitCommas(items)
	}
	if len(items) == 0 {
		return s, errors.New("at least one topic is needed")
	}
	for _, item := range items {
		switch {
		case regexps:
			pattern, err := regexp.Compile(item)
			if err != nil {
				return s, err
			}
			s.patterns = append(s.patterns, pattern)
		case strings.Contains(item, ":"):
			if err := s.pin(item); err != nil {
				return s, err
			}
		default:
			s.names = append(s.names, item)
		}
	}
	for id := range s.pinned {
		if slices.Contains(s.names, id.topic) {
			return s, fmt.Errorf("%s is named both whole and by partition", id.topic)
		}
	}
	return s, nil
}

var pinnedPattern = regexp.MustCompile(`^([^:]+):(\d{1,9})(?:-(\d{1,9}))?(?::(\d{1,18}))?$`)

func (s subscription) pin(item string) error {
	match := pinnedPattern.FindStringSubmatch(item)
	if match == nil {
		return fmt.Errorf("%q must be like topic, topic:0, topic:0-3 or topic:0:100", item)
	}
	number := func(digits string, absent int64) int64 {
		if n, err := strconv.ParseInt(digits, 10, 64); err == nil {
			return n
		}
		return absent
	}
	first := number(match[2], 0)
	last := number(match[3], first)
	if last < first || last > maxPartitionID {
		return fmt.Errorf("%q must name partitions in rising order, up to %d", item, maxPartitionID)
	}
	for n := first; n <= last; n++ {
		s.pinned[partitionID{match[1], int32(n)}] = number(match[4], noOffset)
	}
	return nil
}

// options subscribes a client. It starts a pinned partition at its span, and any other at the log's start.
func (s subscription) options(spans map[partitionID]span) []kgo.Opt {
	opts := []kgo.Opt{kgo.ConsumeTopics(s.names...)}
	if len(s.patterns) > 0 {
		var patterns []string
		for _, pattern := range s.patterns {
			patterns = append(patterns, pattern.String())
		}
		return append(opts, kgo.ConsumeTopics(patterns...), kgo.ConsumeRegex())
	}
	if len(s.pinned) == 0 {
		return opts
	}
	offsets := map[string]map[int32]kgo.Offset{}
	for id, offset := range s.pinned {
		if span, surveyed := spans[id]; surveyed {
			offset = span.start
		}
		if offset == noOffset {
			setOffset(offsets, id, kgo.NewOffset().AtStart())
		} else {
			setOffset(offsets, id, kgo.NewOffset().At(offset))
		}
	}
	return append(opts, kgo.ConsumePartitions(offsets))
}

// addAgain subscribes a client to a topic that was purged from it, from the log's start. A pattern finds it by itself.
func (s subscription) addAgain(client *kgo.Client, topic string) {
	offsets := map[string]map[int32]kgo.Offset{}
	for id := range s.pinned {
		if id.topic == topic {
			setOffset(offsets, id, kgo.NewOffset().AtStart())
		}
	}
	if len(offsets) > 0 {
		client.AddConsumePartitions(offsets)
	} else {
		client.AddConsumeTopics(topic)
	}
}

func (s subscription) wantsWhole(topic string) bool {
	return slices.Contains(s.names, topic) ||
		slices.ContainsFunc(s.patterns, func(pattern *regexp.Regexp) bool { return pattern.MatchString(topic) })
}

// span is a partition's first offset, and the one after its last.
type span struct{ start, end int64 }

// survey is the subscribed partitions as they stood when the input connected.
type survey struct {
	topics  []string
	spans   map[partitionID]span
	missing []string // the topics and partitions that do not exist
}

func (s subscription) survey(ctx context.Context, admin *kadm.Client, committed bool) (survey, error) {
	topics, err := s.existingTopics(ctx, admin)
	if err != nil {
		return survey{}, err
	}
	found := survey{topics: topics}
	if found.spans, err = listSpans(ctx, admin, topics, committed); err != nil {
		return found, err
	}
	maps.DeleteFunc(found.spans, func(id partitionID, _ span) bool {
		_, pinned := s.pinned[id]
		return !pinned && !s.wantsWhole(id.topic)
	})

	for _, name := range s.names {
		if !slices.Contains(topics, name) {
			found.missing = append(found.missing, name)
		}
	}
	for id := range s.pinned {
		if _, exists := found.spans[id]; !exists {
			found.missing = append(found.missing, id.String())
		}
	}
	if len(s.patterns) > 0 && len(topics) == 0 {
		found.missing = append(found.missing, fmt.Sprintf("that matches %v", s.patterns))
	}
	return found, nil
}

func (s subscription) existingTopics(ctx context.Context, admin *kadm.Client) ([]string, error) {
	named := slices.Clone(s.names)
	for id := range s.pinned {
		named = append(named, id.topic)
	}
	slices.Sort(named)
	details, err := admin.ListTopicsWithInternal(ctx, slices.Compact(named)...)
	if err != nil {
		return nil, err
	}
	var topics []string
	for name, detail := range details {
		switch {
		case len(s.patterns) > 0 && (detail.IsInternal || !s.wantsWhole(name)):
		case errors.Is(detail.Err, kerr.UnknownTopicOrPartition):
		case detail.Err != nil:
			return nil, fmt.Errorf("topic %s: %w", name, detail.Err)
		default:
			topics = append(topics, name)
		}
	}
	return topics, nil
}
