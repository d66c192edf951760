package delivery

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/rp-connect-python/rp-connect-python/internal/enginefix"
	"github.com/rp-connect-python/rp-connect-python/internal/lifecycle"
)

const (
	fieldOnError     = "on_error"
	fieldAction      = "action"
	fieldDeadLetter  = "dead_letter"
	fieldMaxAttempts = "max_attempts"

	defaultDeadLetterAttempts = 3
)

type action string

const (
	actionStop       action = "stop"
	actionDrop       action = "drop"
	actionPass       action = "pass"
	actionDeadLetter action = fieldDeadLetter
)

// Field is the config's `on_error` section.
func Field() *service.ConfigField {
	return service.NewObjectField(fieldOnError,
		service.NewStringEnumField(fieldAction, string(actionStop), string(actionDrop), string(actionPass)).
			Description("`stop` ends the run with exit code 1, and is the default. `drop` logs the message and goes on. "+
				"`pass` writes it as it is.").
			Optional(),
		service.NewOutputField(fieldDeadLetter).
			Description("An output that takes each failed message as the input read it, with the metadata `error` and "+
				"`error_source`. It takes the place of `action`.").
			Optional(),
		service.NewIntField(fieldMaxAttempts).
			Description("A message that the output rejects this often has failed too. The default is 3 with "+
				"`dead_letter`, and otherwise no limit.").
			Example(5).Optional(),
	).
		Description("What happens to a message that is still flagged with an error when it is about to be written.").
		LintRule(`root = match {
  this.exists("action") && this.exists("dead_letter") => "` + bothActionAndDeadLetter + `",
  this.max_attempts.or(1).number().catch(1) < 1 => "` + tooFewAttempts + `",
  this.exists("max_attempts") && this.action == "pass" => "` + attemptsWithPass + `",
}`).
		Optional().Advanced()
}

const (
	bothActionAndDeadLetter = "give `action` or `dead_letter`, not both"
	tooFewAttempts          = "`max_attempts` must be at least 1"
	attemptsWithPass        = "`max_attempts` needs another action than `pass`, which cannot write a message that the output rejects"
)

// policy is the process's `on_error`.
type policy struct {
	action      action
	maxAttempts int // 0 for no limit.
	deadLetters enginefix.Output
	log         *service.Logger

	// stopping counts the sources that a failure has stopped, so that guards need look no further while there is none.
	stopping     atomic.Int32
	deadLettered atomic.Int64
}

type policyKey struct{}

// policyOf returns `pass` where Enforce has not been called: in a build of one's own, in tests of a config, and for the
// components that a Python program opens.
func policyOf(resources *service.Resources) *policy {
	if found, ok := resources.GetGeneric(policyKey{}); ok {
		return found.(*policy)
	}
	return &policy{action: actionPass}
}

// Enforce reads `on_error` from the main config. Call it before any stream is made.
func Enforce(config *service.ParsedConfig) error {
	p, err := readPolicy(config)
	if err != nil {
		return fmt.Errorf("%s: %w", fieldOnError, err)
	}
	config.Resources().SetGeneric(policyKey{}, p)
	if p.action != actionDeadLetter {
		return nil
	}
	owned, err := config.FieldOutput(fieldOnError, fieldDeadLetter)
	if err != nil {
		return err
	}
	p.deadLetters = retrying(enginefix.OutputOf(owned), nil)
	ctx, abandon := context.WithCancel(context.Background())
	lifecycle.Register(func(limit context.Context) {
		if count := p.deadLettered.Load(); count > 0 {
			p.log.Warnf("%d messages failed, and were written to `on_error.dead_letter`", count)
		}
		abandon() // Every stream has ended, so no letter that is still on its way would be acknowledged.
		closed := make(chan error, 1)
		go func() {
			p.deadLetters.Close()
			closed <- nil
		}()
		_ = awaitOutcome(limit, closed)
	})
	return p.deadLetters.Open(ctx)
}

func readPolicy(config *service.ParsedConfig) (p *policy, err error) {
	p = &policy{action: actionStop, log: config.Resources().Logger()}
	if config.Contains(fieldOnError, fieldDeadLetter) {
		p.action, p.maxAttempts = actionDeadLetter, defaultDeadLetterAttempts
	}
	if config.Contains(fieldOnError, fieldAction) {
		name, err := config.FieldString(fieldOnError, fieldAction)
		switch {
		case err != nil:
			return nil, err
		case p.action == actionDeadLetter:
			return nil, errors.New(bothActionAndDeadLetter)
		case action(name) != actionStop && action(name) != actionDrop && action(name) != actionPass:
			return nil, fmt.Errorf("`action` must be stop, drop or pass, and is %q", name)
		}
		p.action = action(name)
	}
	if !config.Contains(fieldOnError, fieldMaxAttempts) {
		return p, nil
	}
	switch p.maxAttempts, err = config.FieldInt(fieldOnError, fieldMaxAttempts); {
	case err == nil && p.maxAttempts < 1:
		err = errors.New(tooFewAttempts)
	case err == nil && p.action == actionPass:
		err = errors.New(attemptsWithPass)
	}
	return p, err
}
