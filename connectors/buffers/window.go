package buffers

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/redpanda-data/benthos/v4/public/bloblang"
	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/rp-connect-python/rp-connect-python/internal/delivery"
	"github.com/rp-connect-python/rp-connect-python/internal/lifecycle"
)

const fieldTimestamp = "timestamp_mapping"

func init() {
	spec := service.NewConfigSpec().
		Summary("Gathers messages into windows of time, and sends each window as a batch when the clock has passed its end.").
		Description("A message is acknowledged once all of its windows are delivered, and has the metadata "+
			"`window_end_timestamp` in each. One that comes after its windows have left is dropped, with a warning. "+
			"While the output is behind, the input waits. A stop waits for the windows that close within a third of "+
			"`shutdown_timeout`. A later one is left to the next run if the input reads its messages again, as `redpanda` does, "+
			"and is otherwise sent as it is.").
		Fields(
			service.NewBloblangField(fieldTimestamp).
				Description("Gives a message's time, as Unix seconds or ISO 8601. If it fails, the message is flagged and sent on alone.").
				Default("root = now()").Example("root = this.created_at"),
			service.NewStringField("size").
				Description("The length of a window. Windows are aligned with midnight in UTC.").Example("1m"),
			service.NewStringField("slide").
				Description("The time from one window to the next, if they are to overlap.").Default("").Example("10s"),
			service.NewStringField("offset").
				Description("Moves every window by this much.").Default("").Example("-6h"),
			service.NewStringField("allowed_lateness").
				Description("How long a window waits after its end for late messages.").Default("").Example("5s"),
		)
	service.MustRegisterBatchBuffer("system_window", spec, newWindows)
}

type windows struct {
	timestamp                    *bloblang.Executor
	size, step, offset, lateness time.Duration
	log                          *service.Logger

	state
	open map[int64]*window // By their ends, in Unix nanoseconds.
	// Once the stream is stopping, windows that are due after cutoff do not wait for that.
	cutoff, lastWrite time.Time
}

type window struct {
	messages service.MessageBatch
	acks     []func(error)
}

// noWindow is the end under which messages without a time are kept, so that they leave at once.
const noWindow = 0

// quietTime is how long a stopping input must have given nothing before a window is cut short, so that it goes in one part.
const quietTime = 200 * time.Millisecond

func newWindows(conf *service.ParsedConfig, resources *service.Resources) (service.BatchBuffer, error) {
	w := &windows{log: resources.Logger(), open: map[int64]*window{}}
	var err error
	if w.timestamp, err = conf.FieldBloblang(fieldTimestamp); err != nil {
		return nil, err
	}
	var slide time.Duration
	for name, value := range map[string]*time.Duration{"size": &w.size, "slide": &slide, "offset": &w.offset, "allowed_lateness": &w.lateness} {
		if text, _ := conf.FieldString(name); text != "" {
			if *value, err = time.ParseDuration(text); err != nil {
				return nil, fmt.Errorf("`%s` must be a duration like 10s, and is %q", name, text)
			}
		}
	}
	w.step = cmp.Or(max(slide, 0), w.size)
	if w.size <= 0 || slide >= w.size || w.lateness >= w.size || w.offset >= w.step {
		return nil, errors.New("`size` must be longer than zero, `slide` and `allowed_lateness`, and `offset` shorter than `size` and `slide`")
	}
	delivery.OnStop(resources, w.stop)
	return w, nil
}

func (w *windows) stop() {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	if w.cutoff.IsZero() {
		w.cutoff = time.Now().Add(lifecycle.Timeout() / 3)
		w.announce()
	}
}

func (w *windows) WriteBatch(ctx context.Context, batch service.MessageBatch, ack service.AckFunc) error {
	w.mutex.Lock()
	for end, found := w.oldest(); found && w.untilDue(end) < -w.step; end, found = w.oldest() {
		if err := w.wait(ctx, nil); err != nil {
			w.mutex.Unlock()
			return err
		}
	}
	acks := delivery.NewAckGroup(func(err error) { _ = ack(ctx, err) })
	late := w.add(batch, acks)
	w.lastWrite = time.Now()
	w.announce()
	w.mutex.Unlock()
	if late > 0 {
		w.log.Warnf("Dropped %d messages that came after their windows had left; `allowed_lateness` waits for such messages", late)
	}
	delivery.Hold(batch, nil)
	acks.Done(nil)
	return nil
}

// add puts each message into its windows, and returns how many were too late for any.
func (w *windows) add(batch service.MessageBatch, acks *delivery.AckGroup) (late int) {
	timestamps, closed := batch.BloblangExecutor(w.timestamp), time.Now().Add(-w.lateness)
	used := map[int64]bool{}
	put := func(end int64, message *service.Message) {
		if w.open[end] == nil {
			w.open[end] = &window{}
		}
		if w.open[end].messages = append(w.open[end].messages, message); !used[end] {
			used[end], w.open[end].acks = true, append(w.open[end].acks, acks.Add())
		}
	}
	for i, message := range batch {
		at, err := timeOf(timestamps, i)
		if err != nil {
			flagged := message.Copy()
			flagged.SetError(cmp.Or(message.GetError(), fmt.Errorf("%s: %w", fieldTimestamp, err)))
			put(noWindow, flagged)
			continue
		}
		isLate := true
		// A window includes its end, and not its start.
		for end := at.Add(-w.offset - 1).Truncate(w.step).Add(w.step + w.offset); end.Add(-w.size).Before(at); end = end.Add(w.step) {
			if w.open[end.UnixNano()] != nil || !end.Before(closed) {
				copied := message.Copy()
				copied.MetaSetMut("window_end_timestamp", end.UTC().Format(time.RFC3339Nano))
				put(end.UnixNano(), copied)
				isLate = false
			}
		}
		if isLate {
			late++
		}
	}
	return late
}

func timeOf(timestamps *service.MessageBatchBloblangExecutor, i int) (time.Time, error) {
	result, err := timestamps.Query(i)
	if err != nil || result == nil {
		return time.Time{}, cmp.Or(err, errors.New("wanted a time, got deleted()"))
	}
	value, err := result.AsStructured()
	if err != nil { // A string is the message's content as it stands.
		value, _ = result.AsBytes()
	}
	return bloblang.ValueAsTimestamp(value)
}

func (w *windows) oldest() (end int64, found bool) {
	if len(w.open) == 0 {
		return 0, false
	}
	return slices.Min(slices.Collect(maps.Keys(w.open))), true
}

func (w *windows) untilDue(end int64) time.Duration {
	return time.Until(time.Unix(0, end).Add(w.lateness))
}

func (w *windows) ReadBatch(ctx context.Context) (service.MessageBatch, service.AckFunc, error) {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	for {
		var due <-chan time.Time
		end, found := w.oldest()
		isCut, left := found && !w.cutoff.IsZero() && w.untilDue(end) > time.Until(w.cutoff), w.untilDue(end)
		if isCut {
			left = quietTime - time.Since(w.lastWrite)
		}
		switch {
		case found && left < 0:
			leaving := w.open[end]
			delete(w.open, end)
			w.announce()
			if !isCut || !delivery.LeaveToNextRun(leaving.messages) {
				return leaving.messages, leaving.acknowledge, nil
			}
			_ = leaving.acknowledge(ctx, nil)
			continue
		case w.ended: // An input ends with messages unacknowledged only if it is abandoned.
			return nil, nil, service.ErrEndOfBuffer
		case found:
			due = time.After(left)
		}
		if err := w.wait(ctx, due); err != nil {
			return nil, nil, err
		}
	}
}

func (w *window) acknowledge(_ context.Context, err error) error {
	for _, ack := range w.acks {
		ack(err)
	}
	return nil
}

// Close lets go of the windows that never closed. The engine waits for their outcomes.
func (w *windows) Close(ctx context.Context) error {
	w.mutex.Lock()
	open := w.open
	w.open = map[int64]*window{}
	w.mutex.Unlock()
	for _, unfinished := range open {
		_ = unfinished.acknowledge(ctx, context.Canceled)
	}
	return nil
}
