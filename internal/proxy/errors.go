package proxy

import (
	"context"
	"errors"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

const (
	maxTopicLength = 249 // Kafka's rule
	maxGroupLength = 4096
)

var errShuttingDown = status.Error(codes.Unavailable, "the proxy is shutting down")

// toStatus makes INTERNAL of any error that has no code yet.
func toStatus(ctx context.Context, err error) error {
	if _, hasCode := status.FromError(err); hasCode {
		return err
	}
	if ctx.Err() != nil {
		return status.FromContextError(ctx.Err()).Err()
	}
	if errors.Is(err, context.DeadlineExceeded) {
		return status.Errorf(codes.Internal, "Kafka did not answer within %s: %v", requestTimeout, err)
	}
	return status.Errorf(codes.Internal, "the request to Kafka failed: %v", err)
}

func isUnknownTopic(err error) bool {
	return errors.Is(err, kerr.UnknownTopicOrPartition) || errors.Is(err, kerr.UnknownTopicID) ||
		errors.Is(err, kerr.InvalidTopicException)
}

func topicError(topic string, err error) error {
	if isUnknownTopic(err) {
		return status.Errorf(codes.NotFound, "unknown topic %q", topic)
	}
	return err
}

// checkTopic refuses, with the call's code for an unknown topic, a name that no topic can have.
func checkTopic(topic string, code codes.Code) error {
	illegal := func(r rune) bool {
		return (r < 'a' || r > 'z') && (r < 'A' || r > 'Z') && (r < '0' || r > '9') && r != '.' && r != '_' && r != '-'
	}
	if topic == "" || len(topic) > maxTopicLength || strings.ContainsFunc(topic, illegal) {
		return status.Errorf(code, "topic must be 1 to %d letters, digits, dots, underscores or hyphens, not %.300q",
			maxTopicLength, topic)
	}
	return nil
}

func checkGroup(group string) error {
	if group == "" || len(group) > maxGroupLength {
		return status.Errorf(codes.InvalidArgument, "group must be 1 to %d bytes long, not %d", maxGroupLength, len(group))
	}
	return nil
}

func checkAck(partition int32, offset int64) error {
	if partition < 0 || offset < 0 {
		return status.Errorf(codes.InvalidArgument,
			"an acknowledgement cannot be negative, but this is of partition %d, offset %d", partition, offset)
	}
	return nil
}

// validText mends a string from Kafka. Protobuf refuses bad UTF-8, which would make its message undeliverable.
func validText(text string) string {
	return strings.ToValidUTF8(text, "\uFFFD")
}
