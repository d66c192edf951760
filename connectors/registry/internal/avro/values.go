package avro

import (
	"encoding/json"
	"fmt"
	"math"
	"math/big"
	"reflect"
	"strconv"
	"strings"
	"time"

	"github.com/rp-connect-python/rp-connect-python/internal/logical"
)

// class is a value's type as Python sees it. Avro types of one class, such as int and long, read back alike.
type class uint8

const (
	classOther class = iota
	classNull
	classBoolean
	classInteger
	classFloat
	classArray
	classObject

	// JSON writes each of the rest as a string.
	classText
	classBytes
	classDate
	classClock
	classTimestamp
	classLocal
	classDecimal
	classDuration
	classUUID
)

var classes = [...]class{
	kindNull: classNull, kindBoolean: classBoolean, kindInt: classInteger, kindLong: classInteger,
	kindFloat: classFloat, kindDouble: classFloat, kindString: classText, kindEnum: classText,
	kindBytes: classBytes, kindFixed: classBytes, kindArray: classArray, kindMap: classObject,
	kindRecord: classObject, kindUnion: classOther,
}

func (s *Schema) class() class {
	if s.logical != nil {
		return s.logical.class
	}
	return classes[s.kind]
}

func classOf(value any) class {
	switch v := value.(type) {
	case nil:
		return classNull
	case bool:
		return classBoolean
	case int, int8, int16, int32, int64, uint, uint8, uint16, uint32, uint64, *big.Int:
		return classInteger
	case float32, float64, logical.NonFinite:
		return classFloat
	case json.Number:
		if strings.ContainsAny(string(v), ".eE") {
			return classFloat
		}
		return classInteger
	case []any:
		return classArray
	case map[string]any:
		return classObject
	case string:
		return classText
	case []byte:
		return classBytes
	case time.Time:
		return classTimestamp
	case time.Duration:
		return classDuration
	case logical.Date:
		return classDate
	case logical.TimeOfDay:
		return classClock
	case logical.LocalDateTime:
		return classLocal
	case logical.Decimal:
		return classDecimal
	case logical.UUID:
		return classUUID
	default:
		return classOther
	}
}

// textOf returns a string, bytes, or the text that JSON has for a logical value.
func textOf(value any) (string, bool) {
	switch v := value.(type) {
	case string:
		return v, true
	case []byte:
		return string(v), true
	case time.Time:
		return v.Format(time.RFC3339Nano), true
	case time.Duration:
		return "PT" + strconv.FormatFloat(v.Seconds(), 'f', -1, 64) + "S", true
	}
	if classOf(value) >= classText {
		return reflect.ValueOf(value).String(), true
	}
	return "", false
}

// integerOf also takes a float that is whole, and small enough to be exact.
func integerOf(value any) (int64, bool) {
	if n, ok := value.(int64); ok {
		return n, true
	}
	switch classOf(value) {
	case classInteger:
		n, err := strconv.ParseInt(digitsOf(value), 10, 64)
		return n, err == nil
	case classFloat:
		f, ok := floatOf(value)
		return int64(f), ok && f == math.Trunc(f) && math.Abs(f) <= 1<<53
	default:
		return 0, false
	}
}

// floatOf also takes the strings that Avro's own JSON has for the floats that are not finite.
func floatOf(value any) (float64, bool) {
	switch v := value.(type) {
	case float64:
		return v, true
	case float32:
		return float64(v), true
	case logical.NonFinite:
		return floatOf(string(v))
	case string:
		f, err := strconv.ParseFloat(v, 64)
		return f, err == nil && (v == "NaN" || v == "Infinity" || v == "-Infinity")
	}
	if c := classOf(value); c != classInteger && c != classFloat {
		return 0, false
	}
	f, err := strconv.ParseFloat(digitsOf(value), 64)
	return f, err == nil
}

func digitsOf(number any) string {
	if digits, ok := number.(json.Number); ok {
		return string(digits)
	}
	return fmt.Sprint(number)
}

// describe shows a value briefly, for errors.
func describe(value any) string {
	switch c := classOf(value); {
	case c == classNull:
		return "null"
	case c == classArray:
		return "an array"
	case c == classObject:
		return "an object"
	case c == classBytes:
		return fmt.Sprintf("%d bytes", len(value.([]byte)))
	case c >= classText:
		text, _ := textOf(value)
		return fmt.Sprintf("%.60q", text)
	default:
		return fmt.Sprintf("%.60s", fmt.Sprint(value))
	}
}

func mismatch(s *Schema, value any) error {
	return fmt.Errorf("expected %s, got %s", s, describe(value))
}
