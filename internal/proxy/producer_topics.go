package proxy

import (
	"context"
	"strconv"
	"sync"

	"github.com/twmb/franz-go/pkg/kadm"
)

const (
	defaultBatchBytes = 1_000_012 // Kafka's smallest default for max.message.bytes
	minBatchBytes     = 512       // the least that the client accepts
)

// producedTopic is what a producer learnt of a topic when it first wrote to it.
type producedTopic struct {
	id         kadm.TopicID
	batchLimit int32
	purge      sync.Once
}

func (p *producer) knownTopic(name string) *producedTopic {
	value, _ := p.topics.Load(name)
	topic, _ := value.(*producedTopic)
	return topic
}

// batchLimit is the topic's own max.message.bytes. A larger batch would be refused whole, small records and all.
func (p *producer) batchLimit(name string) int32 {
	if name == "" { // The client checks this function so when it is made.
		return defaultBatchBytes
	}
	if topic := p.knownTopic(name); topic != nil {
		return topic.batchLimit
	}
	ctx, cancel := context.WithTimeout(context.Background(), requestTimeout)
	defer cancel()
	topic := &producedTopic{id: p.topicID(ctx, name), batchLimit: defaultBatchBytes}
	described, _ := p.cluster.admin.DescribeTopicConfigs(ctx, name) // One may be allowed to write and not to describe.
	for _, resource := range described {
		for _, config := range resource.Configs {
			if n, err := strconv.Atoi(config.MaybeValue()); config.Key == "max.message.bytes" && err == nil {
				topic.batchLimit = int32(min(max(n, minBatchBytes), maxRequestBytes))
			}
		}
	}
	p.topics.Store(name, topic)
	return topic.batchLimit
}

// topicID is zero if the topic does not exist, or the broker does not say.
func (p *producer) topicID(ctx context.Context, name string) kadm.TopicID {
	details, _ := p.cluster.admin.ListTopics(ctx, name)
	return details[name].ID
}

// forgetIfRecreated says whether the name now belongs to a new topic, which the client refuses until it forgets the
// old one. It must be sure: forgetting a live topic restarts its sequence numbers, and brokers would drop records.
func (p *producer) forgetIfRecreated(name string, old *producedTopic) bool {
	ctx, cancel := context.WithTimeout(context.Background(), requestTimeout)
	defer cancel()
	var none kadm.TopicID
	if now := p.topicID(ctx, name); now == none || old.id == none || now == old.id {
		return false
	}
	old.purge.Do(func() {
		p.topics.Delete(name)
		p.client.PurgeTopicsFromProducing(name)
	})
	return true
}
