// Package frame carries values and messages between Go and Python.
//
// Each direction uses the format that Python handles fastest in C. Go writes pickle, which can build a
// datetime or a Decimal. Python writes marshal, after reducing its values to plain ones. The Python half
// is rp_connect._runtime.frames.
package frame

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"math/big"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/rp-connect-python/rp-connect-python/internal/limits"
	"github.com/rp-connect-python/rp-connect-python/internal/logical"
)

// Opcodes of pickle's protocol 4.
const (
	opProto      = 0x80
	opStop       = '.'
	opPop        = '0'
	opMark       = '('
	opNone       = 'N'
	opTrue       = 0x88
	opFalse      = 0x89
	opInt32      = 'J'
	opLong       = 0x8b
	opFloat      = 'G'
	opShortText  = 0x8c
	opText       = 'X'
	opShortBytes = 'C'
	opBytes      = 'B'
	opList       = 'l'
	opTuple      = 't'
	opTuple1     = 0x85
	opTuple2     = 0x86
	opDict       = 'd'
	opGlobal     = 'c'
	opReduce     = 'R'
	opMemoize    = 0x94
	opGet        = 'j'
)

// maxMemo bounds the keys remembered in a frame, for data whose keys never repeat.
const maxMemo = 1024

// Tuple is a Python tuple, where []any is a list.
type Tuple []any

// Writer builds one frame: a single Python value. The zero value is ready for Reset.
type Writer struct {
	buf  []byte
	memo map[string]uint32 // Python makes and hashes each dict key, class and time zone once a frame.
	keys []string          // A stack of the sorted keys of the maps being written.

	wroteLongInteger bool
}

// Encode returns the frame for one value.
func Encode(value any) []byte {
	var w Writer
	w.Reset()
	w.Value(value)
	return w.Finish()
}

// Reset starts a frame, in the memory of the last one.
func (w *Writer) Reset() {
	w.buf = append(w.buf[:0], opProto, 4)
	clear(w.memo)
}

// Finish returns the frame, which is borrowed until the next Reset.
func (w *Writer) Finish() []byte {
	w.buf = append(w.buf, opStop)
	return w.buf
}

// Begin starts a list or a tuple. The values written until EndList or EndTuple are its items.
func (w *Writer) Begin() { w.buf = append(w.buf, opMark) }

// EndList ends what Begin started, as a list.
func (w *Writer) EndList() { w.buf = append(w.buf, opList) }

// EndTuple ends what Begin started, as a tuple.
func (w *Writer) EndTuple() { w.buf = append(w.buf, opTuple) }

// Value writes any value of the engine's. Keys are sorted, as in the engine's JSON.
func (w *Writer) Value(value any) {
	switch v := value.(type) {
	case nil:
		w.buf = append(w.buf, opNone)
	case string:
		w.String(v)
	case []byte:
		w.Bytes(v)
	case bool:
		op := byte(opFalse)
		if v {
			op = opTrue
		}
		w.buf = append(w.buf, op)
	case int:
		w.Int(int64(v))
	case int32:
		w.Int(int64(v))
	case int64:
		w.Int(v)
	case uint64:
		w.bigInt(new(big.Int).SetUint64(v))
	case float32:
		w.float(float64(v))
	case float64:
		w.float(v)
	case json.Number:
		w.number(v)
	case []any:
		w.items(v)
		w.EndList()
	case Tuple:
		w.items(v)
		w.EndTuple()
	case map[string]any:
		w.dict(v)
	case map[any]any:
		w.dictOfAnyKeys(v)
	default:
		if !w.typed(value) {
			w.throughJSON(value)
		}
	}
}

// String writes a str, or bytes if the text is not UTF-8 (a binary Kafka key, say).
func (w *Writer) String(text string) {
	if utf8.ValidString(text) {
		w.header(opShortText, opText, len(text))
	} else {
		w.header(opShortBytes, opBytes, len(text))
	}
	w.buf = append(w.buf, text...)
}

// Bytes writes bytes.
func (w *Writer) Bytes(content []byte) {
	w.header(opShortBytes, opBytes, len(content))
	w.buf = append(w.buf, content...)
}

// Int writes an int.
func (w *Writer) Int(n int64) {
	if n == int64(int32(n)) {
		w.buf = binary.LittleEndian.AppendUint32(append(w.buf, opInt32), uint32(n))
		return
	}
	w.buf = binary.LittleEndian.AppendUint64(append(w.buf, opLong, 8, 0, 0, 0), uint64(n))
}

func (w *Writer) header(short, long byte, size int) {
	if size <= math.MaxUint8 {
		w.buf = append(w.buf, short, byte(size))
		return
	}
	w.buf = binary.LittleEndian.AppendUint32(append(w.buf, long), uint32(size))
}

func (w *Writer) float(f float64) {
	w.buf = binary.BigEndian.AppendUint64(append(w.buf, opFloat), math.Float64bits(f))
}

func (w *Writer) number(n json.Number) {
	if strings.ContainsAny(string(n), ".eE") {
		f, _ := n.Float64() // Out of range gives an infinity, as in Python.
		w.float(f)
	} else if small, err := n.Int64(); err == nil {
		w.Int(small)
	} else if limits.IsLong(n) { // An int would take quadratic time, and a Decimal is as exact.
		w.typed(logical.Decimal(n))
		w.wroteLongInteger = true
	} else if large, ok := new(big.Int).SetString(string(n), 10); ok {
		w.bigInt(large)
	} else {
		w.String(string(n))
	}
}

// bigInt writes little-endian two's complement.
func (w *Writer) bigInt(n *big.Int) {
	size := n.BitLen()/8 + 1
	if n.Sign() < 0 {
		n = new(big.Int).Add(n, new(big.Int).Lsh(big.NewInt(1), uint(8*size)))
	}
	digits := n.FillBytes(make([]byte, size))
	slices.Reverse(digits)
	w.buf = append(binary.LittleEndian.AppendUint32(append(w.buf, opLong), uint32(size)), digits...)
}

func (w *Writer) items(values []any) {
	w.Begin()
	for _, item := range values {
		w.Value(item)
	}
}

func (w *Writer) dict(values map[string]any) {
	start := len(w.keys)
	for key := range values {
		w.keys = append(w.keys, key)
	}
	slices.Sort(w.keys[start:])
	w.dictInOrder(values, w.keys[start:])
	w.keys = w.keys[:start]
}

func (w *Writer) dictInOrder(values map[string]any, keys []string) {
	w.Begin()
	for _, key := range keys {
		w.entry(key, values[key])
	}
	w.buf = append(w.buf, opDict)
}

// dictOfAnyKeys writes what YAML makes of a mapping like {404: missing}.
func (w *Writer) dictOfAnyKeys(values map[any]any) {
	byText := func(a, b any) int { return strings.Compare(fmt.Sprint(a), fmt.Sprint(b)) }
	w.Begin()
	for _, key := range slices.SortedFunc(maps.Keys(values), byText) {
		w.Value(key)
		w.Value(values[key])
	}
	w.buf = append(w.buf, opDict)
}

func (w *Writer) entry(key string, value any) {
	if strings.HasPrefix(key, memoPrefix) {
		w.String(key)
	} else if !w.recall(key) {
		w.String(key)
		w.remember(key)
	}
	w.Value(value)
}

// recall repeats the value remembered under name, if there is one.
func (w *Writer) recall(name string) bool {
	index, known := w.memo[name]
	if known {
		w.buf = binary.LittleEndian.AppendUint32(append(w.buf, opGet), index)
	}
	return known
}

// remember keeps the value just written under name.
func (w *Writer) remember(name string) {
	if w.memo == nil {
		w.memo = map[string]uint32{}
	}
	if len(w.memo) < maxMemo {
		w.memo[name] = uint32(len(w.memo))
		w.buf = append(w.buf, opMemoize)
	}
}

// throughJSON writes a value of any other Go type as the engine's JSON would show it.
func (w *Writer) throughJSON(value any) {
	var plain any
	text, err := json.Marshal(value)
	if err == nil {
		decoder := json.NewDecoder(bytes.NewReader(text))
		decoder.UseNumber()
		err = decoder.Decode(&plain)
	}
	if err != nil {
		plain = fmt.Sprint(value)
	}
	w.Value(plain)
}
