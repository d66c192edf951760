package proxy

import (
	"cmp"
	"context"
	"fmt"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kmsg"
	"google.golang.org/grpc/codes"

	"github.com/rp-connect-python/rp-connect-python/internal/proxy/pb"
)

// topicConfigVersion is the version of the ZooKeeper record that Kafka-Pixy reports. It was always 1.
const topicConfigVersion = 1

func (c *cluster) listTopics(ctx context.Context, request *pb.ListTopicRq) (*pb.ListTopicRs, error) {
	details, err := c.admin.ListTopics(ctx)
	if err != nil {
		return nil, err
	}
	topics, err := c.describeTopics(ctx, details, request.WithPartitions)
	return &pb.ListTopicRs{Topics: topics}, err
}

func (c *cluster) getTopicMetadata(ctx context.Context, request *pb.GetTopicMetadataRq) (*pb.GetTopicMetadataRs, error) {
	if err := checkTopic(request.Topic, codes.NotFound); err != nil {
		return nil, err
	}
	details, err := c.admin.ListTopics(ctx, request.Topic)
	if err := cmp.Or(err, details.Error()); err != nil {
		return nil, topicError(request.Topic, err)
	}
	topics, err := c.describeTopics(ctx, details, request.WithPartitions)
	return topics[request.Topic], err
}

func (c *cluster) describeTopics(
	ctx context.Context, details kadm.TopicDetails, withPartitions bool,
) (map[string]*pb.GetTopicMetadataRs, error) {
	topics := map[string]*pb.GetTopicMetadataRs{}
	for name, detail := range details {
		topic := &pb.GetTopicMetadataRs{Version: topicConfigVersion, Config: map[string]string{}}
		if withPartitions {
			for _, p := range detail.Partitions.Sorted() {
				topic.Partitions = append(topic.Partitions,
					&pb.PartitionMetadata{Partition: p.Partition, Leader: p.Leader, Replicas: p.Replicas, Isr: p.ISR})
			}
		}
		topics[name] = topic
	}
	resources, err := c.admin.DescribeTopicConfigs(ctx, details.Names()...)
	if err != nil {
		return nil, err
	}
	for _, resource := range resources {
		if resource.Err != nil && !isUnknownTopic(resource.Err) { // It may have been deleted meanwhile.
			return nil, fmt.Errorf("topic %q: %w", resource.Name, resource.Err)
		}
		for _, config := range resource.Configs {
			if config.Source == kmsg.ConfigSourceDynamicTopicConfig {
				topics[resource.Name].Config[config.Key] = config.MaybeValue()
			}
		}
	}
	return topics, nil
}
