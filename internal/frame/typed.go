package frame

import (
	"fmt"
	"strconv"
	"time"

	"github.com/rp-connect-python/rp-connect-python/internal/live"
	"github.com/rp-connect-python/rp-connect-python/internal/logical"
)

// memoPrefix keeps the names of remembered classes and time zones apart from dict keys.
const memoPrefix = "\x00"

// typed writes a value of a type that JSON lacks, and reports whether it was one. A value outside
// Python's range is written as its text, since an exception in pickle would fail the whole frame.
func (w *Writer) typed(value any) bool {
	switch v := value.(type) {
	case time.Time:
		w.timestamp(v)
	case time.Duration:
		w.timedelta(v)
	case logical.Date:
		w.fromISO(memoPrefix+"datetime\ndate.fromisoformat\n", time.DateOnly, string(v))
	case logical.TimeOfDay:
		w.fromISO(memoPrefix+"datetime\ntime.fromisoformat\n", time.TimeOnly, string(v))
	case logical.LocalDateTime:
		w.fromISO(memoPrefix+"datetime\ndatetime.fromisoformat\n", "2006-01-02T15:04:05", string(v))
	case logical.Decimal:
		w.fromText(memoPrefix+"decimal\nDecimal\n", string(v))
	case logical.NonFinite:
		w.fromText(memoPrefix+"rp_connect._non_finite\nNonFinite\n", string(v))
	case logical.UUID:
		w.fromText(memoPrefix+"rp_connect._runtime.frames\nuuid_from_text\n", string(v))
	default:
		return false
	}
	return true
}

// HasTypes reports whether a structured value holds anything that its JSON text would lose.
func HasTypes(value any) bool {
	switch v := value.(type) {
	case map[string]any:
		for _, item := range v {
			if HasTypes(item) {
				return true
			}
		}
	case []any:
		for _, item := range v {
			if HasTypes(item) {
				return true
			}
		}
	case []byte, float64, time.Time, time.Duration,
		logical.Date, logical.TimeOfDay, logical.LocalDateTime, logical.Decimal, logical.UUID:
		return true
	}
	return false
}

func (w *Writer) global(name string) {
	if !w.recall(name) {
		w.buf = append(append(w.buf, opGlobal), name[len(memoPrefix):]...)
		w.remember(name)
	}
}

func (w *Writer) fromText(constructor, text string) {
	w.global(constructor)
	w.String(text)
	w.buf = append(w.buf, opTuple1, opReduce)
}

func (w *Writer) fromISO(constructor, layout, text string) {
	if parsed, err := time.Parse(layout, text); err != nil || (layout != time.TimeOnly && parsed.Year() < 1) {
		w.String(text)
		return
	}
	w.fromText(constructor, text)
}

func (w *Writer) timedelta(d time.Duration) {
	w.global(memoPrefix + "datetime\ntimedelta\n")
	w.Value(Tuple{0, 0, d.Microseconds()})
	w.buf = append(w.buf, opReduce)
}

// timestamp writes the ten bytes and the zone that a datetime pickles itself as.
func (w *Writer) timestamp(t time.Time) {
	year, month, day := t.Date()
	if year < 1 || year > 9999 {
		w.String(t.Format(time.RFC3339Nano))
		return
	}
	hour, minute, second := t.Clock()
	micro := t.Nanosecond() / 1000
	w.global(memoPrefix + "datetime\ndatetime\n")
	w.Bytes([]byte{
		byte(year >> 8), byte(year), byte(month), byte(day), byte(hour), byte(minute), byte(second),
		byte(micro >> 16), byte(micro >> 8), byte(micro),
	})
	_, offset := t.Zone()
	if zone := memoPrefix + strconv.Itoa(offset); !w.recall(zone) {
		w.global(memoPrefix + "datetime\ntimezone\n")
		w.timedelta(time.Duration(offset) * time.Second)
		w.buf = append(w.buf, opTuple1, opReduce)
		w.remember(zone)
	}
	w.buf = append(w.buf, opTuple2, opReduce)
}

// readTyped builds the value that frames.typed wrote as (..., kind, form).
func readTyped(parts Tuple) (any, error) {
	kind, text := Item[string](parts, 0), Item[string](parts, 1)
	switch kind {
	case "live":
		return live.Adopt(Item[int64](parts, 1)), nil
	case "bytes":
		return live.Bytes(Item[[]byte](parts, 1)), nil
	case "null":
		return null{}, nil
	case "datetime":
		return time.Parse(time.RFC3339Nano, text)
	case "timedelta":
		return time.ParseDuration(text)
	case "date":
		return logical.Date(text), nil
	case "time":
		return logical.TimeOfDay(text), nil
	case "local":
		return logical.LocalDateTime(text), nil
	case "decimal":
		return logical.Decimal(text), nil
	case "uuid":
		return logical.UUID(text), nil
	}
	return nil, fmt.Errorf("unknown kind of value %q", kind)
}
