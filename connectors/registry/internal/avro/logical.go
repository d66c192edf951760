package avro

import (
	"encoding/binary"
	"fmt"
	"math"
	"time"

	"github.com/gofrs/uuid/v5"

	"github.com/rp-connect-python/rp-connect-python/internal/logical"
)

const (
	day         = 24 * time.Hour
	localLayout = "2006-01-02T15:04:05.999999"
	clockLayout = "15:04:05.999999"
)

// Python's datetime, and the engine's JSON, hold the years from 1 to 9999.
var (
	firstSecond = time.Date(1, 1, 1, 0, 0, 0, 0, time.UTC).Unix()
	lastSecond  = time.Date(9999, 12, 31, 23, 59, 59, 0, time.UTC).Unix()
)

type logicalType struct {
	name   string
	class  class
	unit   time.Duration // what an integer counts
	layout string        // a date's or time's text
	tagged bool          // whether Redpanda Connect's tag for it names the logical type, as in "int.date"
}

// logicalTypes leaves out timestamps in nanoseconds, which Python's datetime could not hold whole.
// They keep their underlying type, as the specification asks of any that a reader does not know.
var logicalTypes = map[string]*logicalType{
	"int.date":                    {"date", classDate, day, time.DateOnly, true},
	"int.time-millis":             {"time-millis", classClock, time.Millisecond, clockLayout, true},
	"long.time-micros":            {"time-micros", classClock, time.Microsecond, clockLayout, true},
	"long.timestamp-millis":       {"timestamp-millis", classTimestamp, time.Millisecond, time.RFC3339Nano, true},
	"long.timestamp-micros":       {"timestamp-micros", classTimestamp, time.Microsecond, time.RFC3339Nano, true},
	"long.local-timestamp-millis": {"local-timestamp-millis", classLocal, time.Millisecond, localLayout, false},
	"long.local-timestamp-micros": {"local-timestamp-micros", classLocal, time.Microsecond, localLayout, false},
	"bytes.decimal":               {name: "decimal", class: classDecimal, tagged: true},
	"fixed.decimal":               {name: "decimal", class: classDecimal},
	"bytes.big-decimal":           bigDecimal,
	"fixed.duration":              {name: "duration", class: classDuration},
	"string.uuid":                 {name: "uuid", class: classUUID},
	"fixed.uuid":                  {name: "uuid", class: classUUID},
}

// setLogicalType ignores one that is invalid, as the specification asks.
func (s *Schema) setLogicalType(typeName string, node map[string]any) {
	name, _ := node["logicalType"].(string)
	qualified, valid := typeName+"."+name, true
	switch qualified {
	case "fixed.uuid":
		valid = s.size == uuid.Size
	case "fixed.duration":
		valid = s.size == durationSize
	case "bytes.decimal", "fixed.decimal":
		s.precision = count(node["precision"])
		if node["scale"] != nil {
			s.scale = count(node["scale"])
		}
		fits := s.kind == kindBytes || float64(s.precision) <= math.Log10(2)*float64(8*s.size-1)
		valid = fits && s.precision > 0 && s.scale >= 0 && s.scale <= s.precision
	}
	s.tag = s.name
	if valid {
		s.logical = logicalTypes[qualified]
	}
	if s.logical != nil && s.logical.tagged {
		s.tag = qualified
	}
}

// asText gives a logical value as text, or with its type if that is what the decoder is after.
func asText[T ~string](d *decoder, value T) any {
	if d.typed && !d.Underlying {
		return value
	}
	d.simplified = d.simplified || !d.Underlying
	return string(value)
}

func (d *decoder) moment(s *Schema, n int64) (any, error) {
	var t time.Time
	switch s.logical.unit {
	case day:
		t = time.Unix(n*int64(day/time.Second), 0).UTC()
	case time.Millisecond:
		t = time.UnixMilli(n).UTC()
	default:
		t = time.UnixMicro(n).UTC()
	}
	first, last := firstSecond, lastSecond
	if s.logical.class == classClock {
		first, last = 0, int64(day/time.Second)-1
	}
	if t.Unix() < first || t.Unix() > last {
		return nil, fmt.Errorf("%d is out of range for a %s (`preserve_logical_types: false` keeps it as a number)", n, s)
	}

	switch s.logical.class {
	case classDate:
		return asText(d, logical.Date(t.Format(time.DateOnly))), nil
	case classClock:
		return asText(d, logical.TimeOfDay(t.Format(clockLayout))), nil
	case classLocal:
		return asText(d, logical.LocalDateTime(t.Format(localLayout))), nil
	default:
		return t, nil
	}
}

// moment writes a date or a time, dropping what is finer than the type's unit.
func (e *encoder) moment(s *Schema, value any) error {
	t, isTime := value.(time.Time)
	if !isTime {
		text, _ := textOf(value)
		var err error
		if t, err = time.Parse(s.logical.layout, text); err != nil {
			example := time.Date(2030, 1, 31, 12, 30, 0, 0, time.UTC).Format(s.logical.layout)
			return fmt.Errorf("expected a %s such as %q, got %s", s, example, describe(value))
		}
	}
	if s.logical.class != classTimestamp { // The rest hold what the clock on the wall shows.
		year, month, date := t.Date()
		if s.logical.class == classClock {
			year, month, date = 1970, time.January, 1
		}
		t = time.Date(year, month, date, t.Hour(), t.Minute(), t.Second(), t.Nanosecond(), time.UTC)
	}

	switch s.logical.unit {
	case day:
		e.long(t.Truncate(day).Unix() / int64(day/time.Second))
	case time.Millisecond:
		e.long(t.UnixMilli())
	default:
		e.long(t.UnixMicro())
	}
	return nil
}

func (d *decoder) uuid(s *Schema, b []byte) (any, error) {
	if s.kind == kindFixed {
		return asText(d, logical.UUID(uuid.UUID(b).String())), nil
	}
	if _, err := uuid.FromString(string(b)); err != nil && !d.Underlying {
		return nil, fmt.Errorf("%s is not a UUID (`preserve_logical_types: false` keeps it as text)", describe(string(b)))
	}
	return asText(d, logical.UUID(b)), nil
}

func (e *encoder) uuid(s *Schema, value any) error {
	text, _ := textOf(value)
	id, err := uuid.FromString(text)
	switch {
	case err != nil:
		return mismatch(s, value)
	case s.kind == kindFixed:
		e.buf = append(e.buf, id[:]...)
	default:
		e.buf = append(binary.AppendVarint(e.buf, int64(len(text))), text...)
	}
	return nil
}
