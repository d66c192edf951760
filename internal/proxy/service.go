package proxy

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/rp-connect-python/rp-connect-python/internal/proxy/pb"
)

// pixy is the gRPC service. kafkapixy.proto documents its calls.
type pixy struct {
	pb.UnimplementedKafkaPixyServer
	clusters       map[string]*cluster
	defaultCluster string
}

func (p *pixy) cluster(name string) (*cluster, error) {
	if c := p.clusters[cmp.Or(name, p.defaultCluster)]; c != nil {
		return c, nil
	}
	return nil, status.Errorf(codes.InvalidArgument,
		"unknown cluster %.300q: the proxy has %q", name, slices.Sorted(maps.Keys(p.clusters)))
}

func (p *pixy) Produce(ctx context.Context, request *pb.ProdRq) (*pb.ProdRs, error) {
	c, err := p.cluster(request.Cluster)
	if err := cmp.Or(err, checkTopic(request.Topic, codes.InvalidArgument)); err != nil {
		return nil, err
	}
	if c.isStopping() {
		return nil, errShuttingDown
	}
	record, size := toRecord(request), proto.Size(request)
	if request.AsyncMode {
		return &pb.ProdRs{Partition: -1, Offset: -1}, c.producer.produceAsync(ctx, record, size)
	}
	if err := c.producer.produce(ctx, record, size); err != nil {
		return nil, toStatus(ctx, err)
	}
	return &pb.ProdRs{Partition: record.Partition, Offset: record.Offset}, nil
}

func (p *pixy) ConsumeNAck(ctx context.Context, request *pb.ConsNAckRq) (*pb.ConsRs, error) {
	c, err := p.cluster(request.Cluster)
	if err != nil {
		return nil, err
	}
	key := groupTopic{request.Group, request.Topic}
	if !request.NoAck && !request.AutoAck {
		if err := checkAck(request.AckPartition, request.AckOffset); err != nil {
			return nil, err
		}
		c.consumers.ack(key, request.AckPartition, request.AckOffset)
	}
	record, err := c.consumers.next(ctx, key, request.AutoAck && !request.NoAck)
	if err != nil {
		return nil, toStatus(ctx, err)
	}
	return fromRecord(record), nil
}

func (p *pixy) Ack(_ context.Context, request *pb.AckRq) (*pb.AckRs, error) {
	c, err := p.cluster(request.Cluster)
	if err := cmp.Or(err, checkAck(request.Partition, request.Offset)); err != nil {
		return nil, err
	}
	c.consumers.ack(groupTopic{request.Group, request.Topic}, request.Partition, request.Offset)
	return &pb.AckRs{}, nil
}

func (p *pixy) GetOffsets(ctx context.Context, request *pb.GetOffsetsRq) (*pb.GetOffsetsRs, error) {
	return administer(ctx, p, request, (*cluster).getOffsets)
}

func (p *pixy) SetOffsets(ctx context.Context, request *pb.SetOffsetsRq) (*pb.SetOffsetsRs, error) {
	return administer(ctx, p, request, (*cluster).setOffsets)
}

func (p *pixy) ListTopics(ctx context.Context, request *pb.ListTopicRq) (*pb.ListTopicRs, error) {
	return administer(ctx, p, request, (*cluster).listTopics)
}

func (p *pixy) ListConsumers(ctx context.Context, request *pb.ListConsumersRq) (*pb.ListConsumersRs, error) {
	return administer(ctx, p, request, (*cluster).listConsumers)
}

func (p *pixy) GetTopicMetadata(ctx context.Context, request *pb.GetTopicMetadataRq) (*pb.GetTopicMetadataRs, error) {
	return administer(ctx, p, request, (*cluster).getTopicMetadata)
}

// administer runs one of the calls that only ask the brokers, on the request's cluster and with a deadline.
func administer[Request interface{ GetCluster() string }, Response any](
	ctx context.Context, p *pixy, request Request, call func(*cluster, context.Context, Request) (*Response, error),
) (*Response, error) {
	c, err := p.cluster(request.GetCluster())
	if err != nil {
		return nil, err
	}
	if c.isStopping() {
		return nil, errShuttingDown
	}
	bounded, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	response, err := call(c, bounded, request)
	return response, toStatus(ctx, err)
}

func toRecord(request *pb.ProdRq) *kgo.Record {
	record := &kgo.Record{Topic: request.Topic, Value: notNull(request.Message)}
	if !request.KeyUndefined {
		record.Key = notNull(request.KeyValue)
	}
	for _, header := range request.Headers {
		record.Headers = append(record.Headers, kgo.RecordHeader{Key: header.Key, Value: notNull(header.Value)})
	}
	return record
}

// notNull keeps empty bytes empty. Protobuf reads them as nil, which to Kafka is a null key or a tombstone.
func notNull(data []byte) []byte {
	if data == nil {
		return []byte{}
	}
	return data
}

func fromRecord(record *kgo.Record) *pb.ConsRs {
	response := &pb.ConsRs{
		Partition: record.Partition, Offset: record.Offset,
		KeyValue: record.Key, KeyUndefined: record.Key == nil,
		Message: record.Value,
	}
	for _, header := range record.Headers {
		response.Headers = append(response.Headers, &pb.RecordHeader{Key: validText(header.Key), Value: header.Value})
	}
	return response
}
