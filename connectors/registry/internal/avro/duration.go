package avro

import (
	"encoding/binary"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"time"
)

// A duration is three little-endian 32-bit counts: months, days and milliseconds.
const durationSize = 12

var isoDuration = regexp.MustCompile(`^P(?:(\d+)M)?(?:(\d+)D)?(?:T(?:(\d+)H)?(?:(\d+)M)?(?:(\d+)(?:\.(\d{1,3})\d*)?S)?)?$`)

// duration is ISO 8601 text. Python gets a timedelta, unless there are months, which have no fixed length.
func (d *decoder) duration(b []byte) any {
	months, days, millis := binary.LittleEndian.Uint32(b), binary.LittleEndian.Uint32(b[4:]), binary.LittleEndian.Uint32(b[8:])
	const mostDays = 100_000 // A time.Duration ends soon after.
	if months == 0 && days <= mostDays && !d.Underlying {
		if d.simplified = true; d.typed {
			return time.Duration(days)*day + time.Duration(millis)*time.Millisecond
		}
	}
	return fmt.Sprintf("P%dM%dDT%d.%03dS", months, days, millis/1000, millis%1000)
}

func (e *encoder) duration(s *Schema, value any) error {
	var months, days, millis float64
	switch v := value.(type) {
	case []byte:
		return e.raw(s, v)
	case time.Duration:
		days, millis = float64(v/day), float64((v % day).Milliseconds())
	default:
		text, _ := value.(string)
		match := isoDuration.FindStringSubmatch(text)
		if match == nil {
			return fmt.Errorf(`expected a duration such as "P1M2DT3.5S", got %s`, describe(value))
		}
		match[6] = (match[6] + "000")[:3]
		var n [7]float64
		for i := 1; i < len(n); i++ {
			n[i], _ = strconv.ParseFloat("0"+match[i], 64) // Too many digits give an infinity.
		}
		months, days, millis = n[1], n[2], ((n[3]*60+n[4])*60+n[5])*1000+n[6]
	}
	for _, count := range []float64{months, days, millis} {
		if count < 0 || count > math.MaxUint32 {
			return fmt.Errorf("%s is out of range for a duration", describe(value))
		}
		e.buf = binary.LittleEndian.AppendUint32(e.buf, uint32(count))
	}
	return nil
}
