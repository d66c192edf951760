package proxy

import (
	"context"
	"slices"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/rp-connect-python/rp-connect-python/internal/proxy/pb"
)

func (c *cluster) listConsumers(ctx context.Context, request *pb.ListConsumersRq) (*pb.ListConsumersRs, error) {
	listed, err := c.admin.ListGroups(ctx)
	if err != nil {
		return nil, err
	}
	members := membership{}
	if request.Group != "" {
		if _, known := listed[request.Group]; !known {
			return nil, status.Errorf(codes.NotFound, "unknown group %.300q", request.Group)
		}
		members[request.Group] = &pb.ConsumerGroups{}
	}
	// Kafka has two group protocols, each with its own request.
	var classic, brokerAssigned []string
	for name, group := range listed {
		switch {
		case request.Group != "" && name != request.Group:
		case group.GroupType == "consumer":
			brokerAssigned = append(brokerAssigned, name)
		case group.ProtocolType == "consumer":
			classic = append(classic, name)
		}
	}
	if len(classic) > 0 {
		err = c.addClassicMembers(ctx, members, classic, request.Topic)
	}
	if len(brokerAssigned) > 0 && err == nil {
		err = c.addBrokerAssignedMembers(ctx, members, brokerAssigned, request.Topic)
	}
	return &pb.ListConsumersRs{Groups: members}, err
}

func (c *cluster) addClassicMembers(ctx context.Context, members membership, groups []string, topic string) error {
	described, err := c.admin.DescribeGroups(ctx, groups...)
	for name, group := range described {
		for _, member := range group.Members {
			assignment, ok := member.Assigned.AsConsumer()
			if !ok {
				continue
			}
			for _, assigned := range assignment.Topics {
				if assigned.Topic == topic {
					members.add(name, member.MemberID, assigned.Partitions)
				}
			}
		}
	}
	return err
}

func (c *cluster) addBrokerAssignedMembers(ctx context.Context, members membership, groups []string, topic string) error {
	described, err := c.admin.DescribeConsumerGroups(ctx, groups...)
	for name, group := range described {
		for _, member := range group.Members {
			for id := range member.Assignment[topic] {
				members.add(name, member.MemberID, []int32{id})
			}
		}
	}
	return err
}

// membership is the partitions of one topic, by group and then by member.
type membership map[string]*pb.ConsumerGroups

func (m membership) add(group, member string, partitions []int32) {
	group, member = validText(group), validText(member)
	if m[group].GetConsumers() == nil {
		m[group] = &pb.ConsumerGroups{Consumers: map[string]*pb.ConsumerPartitions{}}
	}
	partitions = append(m[group].Consumers[member].GetPartitions(), partitions...)
	slices.Sort(partitions)
	m[group].Consumers[member] = &pb.ConsumerPartitions{Partitions: partitions}
}
