package delivery

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/redpanda-data/benthos/v4/public/bloblang"
	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/rp-connect-python/rp-connect-python/internal/enginefix"
	"github.com/rp-connect-python/rp-connect-python/internal/plan"
)

var errNoCase = errors.New("no case of the `switch` matches the message")

// switchOutput writes each message to the outputs whose checks it passes.
type switchOutput struct {
	outputs
	cases     []switchCase
	strict    bool
	readsFlag bool
	name      string
	policy    *policy
	log       *service.Logger
}

type switchCase struct {
	check     *bloblang.Executor // Nil for a case that takes every message.
	readsFlag bool
	continues bool
}

func newSwitch(config *service.ParsedConfig, resources *service.Resources) (enginefix.Output, error) {
	s := &switchOutput{name: plan.PlaceOf(resources).Name(), policy: policyOf(resources), log: resources.Logger()}
	cases, casesErr := config.FieldObjectList("cases")
	retries, retriesErr := config.FieldBool("retry_until_success")
	strict, strictErr := config.FieldBool("strict_mode")
	if err := errors.Join(casesErr, retriesErr, strictErr); err != nil {
		return nil, err
	}
	if s.strict = strict; len(cases) < 2 {
		return nil, fmt.Errorf("`cases` needs at least two entries, and has %d", len(cases))
	}
	for i, fields := range cases {
		parsed, output, err := readCase(fields)
		if err != nil {
			return nil, fmt.Errorf("case %d: %w", i, err)
		}
		if retries {
			output = retrying(output, s.policy)
		}
		s.cases, s.outputs, s.readsFlag = append(s.cases, parsed), append(s.outputs, output), s.readsFlag || parsed.readsFlag
	}
	return s, nil
}

func readCase(fields *service.ParsedConfig) (parsed switchCase, _ enginefix.Output, err error) {
	if text, _ := fields.FieldString("check"); text != "" {
		if parsed.check, err = fields.FieldBloblang("check"); err != nil {
			return parsed, nil, err
		}
		parsed.readsFlag = plan.ReadsFlag(text)
	}
	if parsed.continues, err = fields.FieldBool("continue"); err != nil {
		return parsed, nil, err
	}
	owned, err := fields.FieldOutput("output")
	if err != nil {
		return parsed, nil, err
	}
	return parsed, enginefix.OutputOf(owned), nil
}

func (s *switchOutput) Write(ctx context.Context, t enginefix.Transaction) {
	route, routeUnflagged := s.router(t.Messages), s.unflaggedRouter(t.Messages)
	parts := make([]service.MessageBatch, len(s.cases))
	var failures []failure
	var rejected error
	for i, message := range t.Messages {
		chosen, checkErr := route(i)
		// Where it belongs is not known. One that has failed already may be meant for a later case, and meets a guard if not.
		if checkErr != nil && s.policy.action != actionPass && (!isFlagged(message) || isExempt(message)) {
			if !isBlankLine(message) {
				failures = append(failures, failure{message, checkErr, s.name})
			}
			continue
		}
		usual := chosen // The cases that it would take without its flag.
		if isFlagged(message) && s.readsFlag {
			usual, _ = routeUnflagged(i)
		}
		for _, c := range chosen {
			copied := message.Copy()
			if isFlagged(copied) && (s.cases[c].readsFlag || !slices.Contains(usual, c)) {
				exempt(copied)
			}
			parts[c] = append(parts[c], copied)
		}
		if checkErr != nil && !isBlankLine(message) {
			s.log.Error(checkErr.Error())
		}
		// A message that no case takes is dropped. That is not on purpose if it was flagged.
		switch {
		case len(chosen) > 0, checkErr != nil && isBlankLine(message):
		case s.strict:
			rejected = errNoCase
			reject(message, rejection{cause: errNoCase, output: s.name, blame: alone})
		case s.policy.action == actionPass || len(usual) > 0:
		case isFlagged(message) && !isExempt(message):
			failures = append(failures, failureOf(message))
		}
	}
	acks := NewAckGroup(t.Ack)
	s.policy.fail(ctx, failures, acks.Add())
	for c, part := range parts {
		if len(part) > 0 {
			s.outputs[c].Write(ctx, enginefix.Transaction{Messages: part, Ack: acks.Add()})
		}
	}
	acks.Done(rejected)
}

// router returns a function that gives the cases that a message of a batch takes, and the error of a check that failed.
func (s *switchOutput) router(batch service.MessageBatch) func(int) ([]int, error) {
	checks := make([]*service.MessageBatchBloblangExecutor, len(s.cases))
	for c := range s.cases {
		if s.cases[c].check != nil {
			checks[c] = batch.BloblangExecutor(s.cases[c].check)
		}
	}
	return func(i int) (chosen []int, checkErr error) {
		for c := range s.cases {
			passes, err := true, error(nil)
			if checks[c] != nil {
				if passes, err = check(checks[c], i); err != nil && checkErr == nil {
					checkErr = fmt.Errorf("the check of case %d failed: %w", c, err)
				}
			}
			if passes {
				if chosen = append(chosen, c); !s.cases[c].continues {
					break
				}
			}
		}
		return chosen, checkErr
	}
}

// unflaggedRouter is router for the same messages without their flags. It does no work until it is used.
func (s *switchOutput) unflaggedRouter(batch service.MessageBatch) func(int) ([]int, error) {
	var route func(int) ([]int, error)
	return func(i int) ([]int, error) {
		if route == nil {
			unflagged := batch.Copy()
			for _, message := range unflagged {
				message.SetError(nil)
			}
			route = s.router(unflagged)
		}
		return route(i)
	}
}
