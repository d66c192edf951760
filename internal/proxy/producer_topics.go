package proxy

import (
	"context"
	"sync"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/rp-connect-python/rp-connect-python/internal/kafkaconn"
)

const defaultBatchBytes = 1_000_012 // Kafka's smallest default for max.message.bytes

// producedTopic is what a producer learnt of a topic when it first wrote to it.
type producedTopic struct {
	id    kadm.TopicID
	purge sync.Once
}

func (p *producer) knownTopic(name string) *producedTopic {
	value, _ := p.topics.Load(name)
	topic, _ := value.(*producedTopic)
	return topic
}

// limitsOf is the topic's own max.message.bytes, for batches and records alike.
func (p *producer) limitsOf(name string) kafkaconn.Limits {
	ctx, cancel := context.WithTimeout(context.Background(), requestTimeout)
	defer cancel()
	p.topics.Store(name, &producedTopic{id: p.topicID(ctx, name)})
	limit, known := kafkaconn.MaxMessageBytes(ctx, p.cluster.admin, name)
	if !known {
		limit = defaultBatchBytes
	}
	limit = min(limit, maxRequestBytes)
	return kafkaconn.Limits{Batch: limit, Record: limit}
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
		p.client.Forget(name)
	})
	return true
}
