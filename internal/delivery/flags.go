package delivery

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/rp-connect-python/rp-connect-python/internal/enginefix"
	"github.com/rp-connect-python/rp-connect-python/internal/secrets"
)

// flag is what is known of a message's error flag, besides its text. It is in the message's context for as long as that
// is flagged.
type flag struct {
	first     error
	current   error // It differs from first only if it wraps that.
	component string
	// exempt is true once the message has been routed by its flag, so that the config has handled the error.
	exempt bool
	// inHandler is true if the error came from one of the processors of a `catch`.
	inHandler bool
	// read says whether any processor has looked at the flag. The copies of a message share it, so it identifies them too.
	read *atomic.Bool
}

// newFlag takes the context of the call that flagged the message.
func newFlag(ctx context.Context, err error, component string) *flag {
	return &flag{first: err, current: err, component: component, inHandler: isInsideCatch(ctx), read: new(atomic.Bool)}
}

type flagKey struct{}

func isFlagged(message *service.Message) bool { return message.GetError() != nil }

func recordedFlag(message *service.Message) *flag {
	found, _ := message.Context().Value(flagKey{}).(*flag)
	return found
}

// flagOf describes a flagged message. One that no processor flagged came so from its input.
func flagOf(message *service.Message) flag {
	if found := recordedFlag(message); found != nil {
		return *found
	}
	return *newFlag(context.Background(), message.GetError(), "input")
}

func setFlag(message *service.Message, f *flag) {
	enginefix.SetContext(context.WithValue(message.Context(), flagKey{}, f), message)
}

// WithoutFlag returns the context for a new message that takes that of a message which may be flagged.
func WithoutFlag(ctx context.Context) context.Context { return context.WithValue(ctx, flagKey{}, nil) }

func failureOf(message *service.Message) failure {
	f := flagOf(message)
	return failure{message, f.first, f.component}
}

func isExempt(message *service.Message) bool { return flagOf(message).exempt }

// exempt lets a flagged message that the caller owns pass the guards.
func exempt(message *service.Message) {
	f := flagOf(message)
	f.exempt = true
	setFlag(message, &f)
}

// keepingFirstError notes which processor flags a message, and keeps later ones from replacing its error. They fail on what
// the first one left undone, which tells the user nothing.
func keepingFirstError(component string, process enginefix.Process) enginefix.Process {
	return func(ctx context.Context, batch service.MessageBatch) ([]service.MessageBatch, error) {
		hadFlags := false
		for _, message := range batch {
			if isFlagged(message) {
				if hadFlags = true; recordedFlag(message) == nil {
					setFlag(message, new(flagOf(message)))
				}
			}
		}
		results, err := process(ctx, batch)
		for _, result := range results {
			for _, message := range result {
				if isFlagged(message) {
					hideSecretsInFlag(message)
					restoreFlag(ctx, message, component)
				} else if hadFlags && recordedFlag(message) != nil {
					setFlag(message, nil)
				}
			}
		}
		return results, err
	}
}

// hideSecretsInFlag is needed because a mapping may put the flag's text in a message.
func hideSecretsInFlag(message *service.Message) {
	if hidden := secrets.HideError(message.GetError()); hidden != nil {
		message.SetError(enginefix.ReplaceFlag(message.GetError(), hidden))
	}
}

func restoreFlag(ctx context.Context, message *service.Message, component string) {
	switch err, earlier := message.GetError(), recordedFlag(message); {
	case earlier == nil:
		setFlag(message, newFlag(ctx, err, component))
	case errors.Is(earlier.current, err):
	case errors.Is(err, earlier.current), isInsideCatch(ctx) && (earlier.inHandler || err.Error() == earlier.current.Error()):
		same := *earlier
		same.current = err
		setFlag(message, &same)
	case isInsideCatch(ctx):
		second := newFlag(ctx, err, component)
		second.first = fmt.Errorf("%w, while handling: %w", err, earlier.first)
		setFlag(message, second)
	default:
		message.SetError(earlier.current)
	}
}

// NoteFlagsRead records that a processor looks at the flags of a batch. A flagged message may then be dropped on purpose.
func NoteFlagsRead(batch service.MessageBatch) {
	for _, message := range batch {
		if isFlagged(message) {
			flagOf(message).read.Store(true)
		}
	}
}

// keepingFailedMessages puts back a flagged message that a processor drops before any has read its flag. A filter would drop
// it only because the processor that failed had left it as it came.
func keepingFailedMessages(readsFlag bool, process enginefix.Process) enginefix.Process {
	return func(ctx context.Context, batch service.MessageBatch) ([]service.MessageBatch, error) {
		if !slices.ContainsFunc(batch, isFlagged) {
			return process(ctx, batch)
		}
		if readsFlag || isInsideCatch(ctx) {
			NoteFlagsRead(batch)
		}
		flags := make([]*flag, len(batch))
		for i, message := range batch {
			if isFlagged(message) {
				flags[i] = recordedFlag(message)
			}
		}
		results, err := process(ctx, batch)
		all, survivors := slices.Concat(results...), map[*atomic.Bool]bool{}
		for _, message := range all {
			if f := recordedFlag(message); f != nil {
				survivors[f.read] = true
			}
		}
		dropped := make([]bool, len(batch))
		for i, f := range flags {
			dropped[i] = f != nil && !survivors[f.read] && !f.read.Load() && !f.exempt
		}
		if err != nil || !slices.Contains(dropped, true) {
			return results, err
		}
		return []service.MessageBatch{interleave(batch, dropped, all)}, nil
	}
}

// SkippingFlagged returns a processor that flagged messages pass by, outside a `catch`. It is for one that would lose their
// flags, or hide them among good messages.
func SkippingFlagged(process enginefix.Process) enginefix.Process {
	return func(ctx context.Context, batch service.MessageBatch) ([]service.MessageBatch, error) {
		if !slices.ContainsFunc(batch, isFlagged) || isInsideCatch(ctx) {
			return process(ctx, batch)
		}
		flagged := slices.DeleteFunc(slices.Clone(batch), func(message *service.Message) bool { return !isFlagged(message) })
		results, err := processExcept(ctx, batch, isFlagged, process)
		if err == nil && len(results[0]) != len(batch) {
			noteDisplaced(ctx, combinedOrigins(flagged))
		}
		return results, err
	}
}

// processExcept lets some messages pass by a processor. They keep their indexes, by which `branch` matches results.
func processExcept(
	ctx context.Context, batch service.MessageBatch, skips func(*service.Message) bool, process enginefix.Process,
) (results []service.MessageBatch, err error) {
	if !slices.ContainsFunc(batch, skips) {
		return process(ctx, batch)
	}
	var others service.MessageBatch
	skipped := make([]bool, len(batch))
	for i, message := range batch {
		if skipped[i] = skips(message); !skipped[i] {
			others = append(others, message)
		}
	}
	if len(others) > 0 {
		if results, err = process(ctx, others); err != nil {
			return nil, err
		}
	}
	return []service.MessageBatch{interleave(batch, skipped, slices.Concat(results...))}, nil
}

// interleave puts the chosen messages of a batch among some results, each at its own index as far as there are enough.
func interleave(batch service.MessageBatch, chosen []bool, results service.MessageBatch) service.MessageBatch {
	all := make(service.MessageBatch, 0, len(batch))
	for i, message := range batch {
		if chosen[i] {
			all = append(all, message)
		} else if len(results) > 0 {
			all, results = append(all, results[0]), results[1:]
		}
	}
	return append(all, results...)
}
