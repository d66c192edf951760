package delivery

import (
	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/rp-connect-python/rp-connect-python/internal/enginefix"
	"github.com/rp-connect-python/rp-connect-python/internal/plan"
)

// inputKind is how a source treats its input.
type inputKind struct {
	rules Rules
	// serves is true for a server, where a failed message must not stop the stream for the other clients.
	serves bool
	// answers is true if the sender of a message is waiting, and is told of any failure.
	answers bool
	// setsStatus is true if that sender can be given status 500.
	setsStatus bool
	// answersByFlag is true if the status of the answer depends on the message's error flag.
	answersByFlag bool
	// cannotDrain is true for a join, which has nothing to give until its children have ended by themselves.
	cannotDrain bool
}

// kindOf reads the config of one of the engine's inputs. Where that input has replays of its own, they are never used,
// since it hears only of deliveries.
func kindOf(c *enginefix.Component, input enginefix.Input) (kind inputKind) {
	config, err := c.Config()
	if err != nil {
		return kind
	}
	kind.rules.Replay, _ = config.FieldBool(service.AutoRetryNacksToggleFieldName)
	switch c.Name {
	case "generate": // It replays whatever its config says.
		kind.rules.Replay = true
	case "sequence":
		kind.rules.Replay, kind.cannotDrain = true, true
	case "subprocess": // It would forget a rejected message.
		kind.rules.Replay, kind.rules.ReadsLines = true, true
	case "socket", "http_client":
		kind.rules.ReadsLines = true
	case "socket_server":
		kind.serves, kind.rules.ReadsLines = true, true
	case "http_server":
		status, _ := config.FieldString("sync_response", "status")
		kind.serves, kind.answers, kind.setsStatus = true, true, enginefix.AllowFailureStatus(input, status)
		kind.answersByFlag = plan.ReadsFlag(status)
	case "inproc":
		kind.answers = true
	}
	return kind
}

// keepsOrder is false where one sender's slow message would hold up the messages of others.
func (k inputKind) keepsOrder() bool {
	return !k.serves && !k.answers && !k.rules.Independent && !k.rules.Redelivers
}
