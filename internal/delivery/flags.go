package delivery

import (
	"bytes"
	"context"
	"errors"
	"slices"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/rp-connect-python/rp-connect-python/internal/enginefix"
)

// flag is what is known of a message's error flag, besides its text. It is in the message's context for as long as that
// is flagged.
type flag struct {
	first     error
	current   error // It differs from first only if it wraps that.
	component string
	// exempt is true once the message has been routed by its flag, so that the config has handled the error.
	exempt bool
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
	return flag{first: message.GetError(), current: message.GetError(), component: "input"}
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

// insideCatchKey is in the context with which a `catch` calls its processors.
type insideCatchKey struct{}

func isInsideCatch(ctx context.Context) bool { return ctx.Value(insideCatchKey{}) != nil }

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
					restoreFlag(ctx, message, component)
				} else if hadFlags && recordedFlag(message) != nil {
					setFlag(message, nil)
				}
			}
		}
		return results, err
	}
}

func restoreFlag(ctx context.Context, message *service.Message, component string) {
	switch err, earlier := message.GetError(), recordedFlag(message); {
	case earlier == nil:
		setFlag(message, &flag{first: err, current: err, component: component})
	case errors.Is(earlier.current, err), isInsideCatch(ctx):
	case errors.Is(err, earlier.current):
		setFlag(message, &flag{earlier.first, err, earlier.component, earlier.exempt})
	default:
		message.SetError(earlier.current)
	}
}

// SkippingFlagged returns a processor that flagged messages pass by, outside a `catch`. It is for one that would lose their
// flags, or hide them among good messages.
func SkippingFlagged(process enginefix.Process) enginefix.Process {
	return func(ctx context.Context, batch service.MessageBatch) ([]service.MessageBatch, error) {
		if isInsideCatch(ctx) {
			return process(ctx, batch)
		}
		return processExcept(ctx, batch, isFlagged, process)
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

func isBlank(message *service.Message) bool {
	if message.HasStructured() {
		return false
	}
	content, _ := message.AsBytes()
	return len(content) == 0 || content[0] <= ' ' && len(bytes.TrimSpace(content)) == 0
}

// WasBlankLine reports whether a message was read as a blank line of a file or the like.
func WasBlankLine(message *service.Message) bool {
	origins := originsOf(message)
	if len(origins) != 1 {
		return false
	}
	root := firstRoot(origins[0])
	return root.source() != nil && root.source().rules.ReadsLines && isBlank(root.message)
}

func isBlankLine(message *service.Message) bool { return isBlank(message) && WasBlankLine(message) }

// WithoutBlankLines is for a component that takes each message for JSON. It returns the same batch if that has none.
func WithoutBlankLines(batch service.MessageBatch) service.MessageBatch {
	if !slices.ContainsFunc(batch, isBlankLine) {
		return batch
	}
	return slices.DeleteFunc(slices.Clone(batch), isBlankLine)
}
