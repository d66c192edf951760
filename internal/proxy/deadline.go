package proxy

import (
	"context"
	"time"

	"google.golang.org/grpc"
)

const maxDeadlineLead = 20 * time.Millisecond

// answerBeforeDeadline ends a call's work just before its caller's deadline. At the deadline itself gRPC resets the
// stream, which a client whose own timer has yet to fire reports as CANCELLED rather than DEADLINE_EXCEEDED.
func answerBeforeDeadline(ctx context.Context, request any, _ *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (any, error) {
	if deadline, isSet := ctx.Deadline(); isSet {
		var cancel context.CancelFunc
		ctx, cancel = context.WithDeadline(ctx, deadline.Add(-min(time.Until(deadline)/10, maxDeadlineLead)))
		defer cancel()
	}
	return handler(ctx, request)
}
