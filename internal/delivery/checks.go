package delivery

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/redpanda-data/benthos/v4/public/bloblang"
	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/rp-connect-python/rp-connect-python/internal/enginefix"
)

// The processors `group_by` and `while` are ours, under the engine's names and fields. The engine's take a check that raises
// for false, so the message misses its processors and is written as if it were good.

func replaceCheckingProcessors() error {
	return errors.Join(
		service.RegisterBatchProcessor("group_by", enginefix.SpecOf("processors", "group_by"), newGroupBy),
		service.RegisterBatchProcessor("while", enginefix.SpecOf("processors", "while"), newWhile),
	)
}

// conditional is some processors, and the check that decides whether they run.
type conditional struct {
	check      *bloblang.Executor
	processors []*service.OwnedProcessor
}

func readConditional(config *service.ParsedConfig) (c conditional, err error) {
	if text, _ := config.FieldString("check"); text == "" {
		return c, errors.New("a `check` is needed")
	}
	if c.check, err = config.FieldBloblang("check"); err == nil {
		c.processors, err = config.FieldProcessorList("processors")
	}
	return c, err
}

func (c conditional) Close(ctx context.Context) (err error) {
	for _, processor := range c.processors {
		err = errors.Join(err, processor.Close(ctx))
	}
	return err
}

// groupBy makes a batch for each group. The last batch has the messages that are in none, and those whose check failed.
type groupBy []conditional

func newGroupBy(config *service.ParsedConfig, _ *service.Resources) (service.BatchProcessor, error) {
	list, err := config.FieldObjectList()
	groups := make(groupBy, len(list))
	for i, fields := range list {
		if groups[i], err = readConditional(fields); err != nil {
			return nil, fmt.Errorf("group %d: %w", i, err)
		}
	}
	return groups, err
}

func (groups groupBy) ProcessBatch(ctx context.Context, batch service.MessageBatch) (results []service.MessageBatch, _ error) {
	checks := make([]*service.MessageBatchBloblangExecutor, len(groups))
	for g, group := range groups {
		checks[g] = batch.BloblangExecutor(group.check)
	}
	members := make([]service.MessageBatch, len(groups)+1)
	for i, message := range batch {
		g := groupOf(checks, i, message)
		members[g] = append(members[g], message)
	}
	for g, group := range groups {
		if len(members[g]) > 0 {
			made, err := service.ExecuteProcessors(ctx, group.processors, members[g])
			if err != nil {
				return nil, err
			}
			results = append(results, made...)
		}
	}
	if others := members[len(groups)]; len(others) > 0 {
		results = append(results, others)
	}
	return results, nil
}

func (groups groupBy) Close(ctx context.Context) (err error) {
	for _, group := range groups {
		err = errors.Join(err, group.Close(ctx))
	}
	return err
}

func groupOf(checks []*service.MessageBatchBloblangExecutor, i int, message *service.Message) int {
	for g := range checks {
		switch passes, err := check(checks[g], i); {
		case passes:
			return g
		case err != nil && !isFlagged(message): // One that has failed already may be meant for a later group.
			message.SetError(fmt.Errorf("the check of group %d failed: %w", g, err))
			return len(checks)
		}
	}
	return len(checks)
}

// while runs its processors for as long as the first message passes the check. If the check fails, that message leaves the
// loop, and the next one decides.
type while struct {
	conditional
	atLeastOnce bool
	maxLoops    int // 0 for no limit.
	closed      context.Context
	close       context.CancelFunc
}

func newWhile(config *service.ParsedConfig, _ *service.Resources) (service.BatchProcessor, error) {
	w := &while{}
	w.closed, w.close = context.WithCancel(context.Background())
	var errs [3]error
	w.conditional, errs[0] = readConditional(config)
	w.atLeastOnce, errs[1] = config.FieldBool("at_least_once")
	w.maxLoops, errs[2] = config.FieldInt("max_loops")
	return w, errors.Join(errs[:]...)
}

func (w *while) ProcessBatch(ctx context.Context, batch service.MessageBatch) (_ []service.MessageBatch, err error) {
	batches := []service.MessageBatch{batch}
	var failed service.MessageBatch
	for loops := 0; w.maxLoops <= 0 || loops < w.maxLoops; {
		if batches = slices.DeleteFunc(batches, func(b service.MessageBatch) bool { return len(b) == 0 }); len(batches) == 0 {
			break
		}
		passes, checkErr := true, error(nil)
		if loops > 0 || !w.atLeastOnce {
			passes, checkErr = check(batches[0].BloblangExecutor(w.check), 0)
		}
		if first := batches[0][0]; checkErr != nil {
			if !isFlagged(first) {
				first.SetError(fmt.Errorf("the check failed: %w", checkErr))
			}
			failed, batches[0] = append(failed, first), batches[0][1:]
			continue
		} else if !passes {
			break
		}
		if batches, err = service.ExecuteProcessors(ctx, w.processors, batches...); err != nil {
			return nil, err
		}
		if err := errors.Join(ctx.Err(), w.closed.Err()); err != nil {
			return nil, err
		}
		loops++
	}
	if len(failed) > 0 && len(batches) == 0 {
		return []service.MessageBatch{failed}, nil
	} else if len(failed) > 0 { // They keep their indexes, by which `branch` matches results.
		batches[0] = append(failed, batches[0]...)
	}
	return batches, nil
}

func (w *while) Close(ctx context.Context) error {
	w.close()
	return w.conditional.Close(ctx)
}

// check runs a mapping that must give a boolean.
func check(mapping *service.MessageBatchBloblangExecutor, i int) (bool, error) {
	result, err := mapping.Query(i)
	if err != nil {
		return false, err
	}
	var value any
	if result != nil {
		value, _ = result.AsStructured()
	}
	passes, isBoolean := value.(bool)
	if !isBoolean {
		return false, fmt.Errorf("wanted true or false, got %T", value)
	}
	return passes, nil
}
