package frame

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"math/big"
)

// maxDepth is the nesting that Python's marshal itself stops at.
const maxDepth = 2000

var errTruncated = errors.New("it ends too soon")

// Decode reads a frame that Python wrote with marshal, version 2. It gives nil, bool, int64, json.Number (a larger
// integer), float64, string, []byte, []any, Tuple, map[string]any, or a type that Writer.Value turns into a Python class.
// Byte slices borrow the frame's memory.
func Decode(frame []byte) (any, error) {
	r := reader{rest: frame}
	value := r.value(0)
	if r.err == nil && len(r.rest) > 0 {
		r.err = fmt.Errorf("%d bytes follow its value", len(r.rest))
	}
	if r.err != nil {
		return nil, fmt.Errorf("bad frame from Python: %w", r.err)
	}
	return value, nil
}

// Item returns item i of a tuple, or the zero value if that is missing, None or of another type.
func Item[T any](tuple Tuple, i int) T {
	var item T
	if i < len(tuple) {
		item, _ = tuple[i].(T)
	}
	return item
}

// reader keeps its first error, and reads zeros after it.
type reader struct {
	rest []byte
	err  error
}

func (r *reader) fail(err error) {
	if r.err == nil {
		r.err = err
	}
	r.rest = nil
}

func (r *reader) take(n int) []byte {
	if n < 0 || n > len(r.rest) {
		r.fail(errTruncated)
		return make([]byte, 8)
	}
	taken := r.rest[:n:n]
	r.rest = r.rest[n:]
	return taken
}

func (r *reader) int32() int { return int(int32(binary.LittleEndian.Uint32(r.take(4)))) }

func (r *reader) value(depth int) any {
	if depth > maxDepth {
		r.fail(fmt.Errorf("it is nested over %d levels deep", maxDepth))
	}
	switch code := r.take(1)[0]; code {
	case 's':
		return r.take(r.int32())
	case 'u':
		return string(r.take(r.int32()))
	case 'N':
		return nil
	case 'T':
		return true
	case 'F':
		return false
	case 'i':
		return int64(r.int32())
	case 'l':
		return r.long()
	case 'g':
		return math.Float64frombits(binary.LittleEndian.Uint64(r.take(8)))
	case '[':
		return r.items(r.int32(), depth)
	case '(':
		return r.tuple(depth)
	case '{':
		return r.dict(depth)
	default:
		r.fail(fmt.Errorf("unknown type code %q", code))
		return nil
	}
}

func (r *reader) items(count, depth int) []any {
	if count < 0 || count > len(r.rest) {
		r.fail(errTruncated)
		return nil
	}
	// The capacity is capped, or nested lists that each claim the whole frame would take its size squared.
	items := make([]any, 0, min(count, 1024))
	for len(items) < count && r.err == nil {
		items = append(items, r.value(depth+1))
	}
	return items
}

// tuple reads a Tuple, or a typed value: a tuple that starts with Ellipsis.
func (r *reader) tuple(depth int) any {
	count := r.int32()
	if count != 3 || !r.skip('.') {
		return Tuple(r.items(count, depth))
	}
	value, err := readTyped(r.items(2, depth))
	if err != nil {
		r.fail(err)
	}
	return value
}

func (r *reader) dict(depth int) map[string]any {
	values := map[string]any{}
	for r.err == nil && !r.skip('0') {
		if !r.skip('u') {
			r.fail(errors.New("a key is not a string"))
		}
		key := string(r.take(r.int32()))
		values[key] = r.value(depth + 1)
	}
	return values
}

func (r *reader) skip(code byte) bool {
	found := len(r.rest) > 0 && r.rest[0] == code
	if found {
		r.rest = r.rest[1:]
	}
	return found
}

// long reads a signed count of 15-bit digits, lowest first.
func (r *reader) long() any {
	count := r.int32()
	digits := r.take(2 * max(count, -count))
	n := joinDigits(digits)
	if count < 0 {
		n.Neg(n)
	}
	if n.IsInt64() {
		return n.Int64()
	}
	return json.Number(n.String())
}

// joinDigits works by halves, since adding one digit at a time takes quadratic time.
func joinDigits(digits []byte) *big.Int {
	if len(digits) <= 8 {
		var n uint64
		for i := len(digits) - 2; i >= 0; i -= 2 {
			n = n<<15 | uint64(binary.LittleEndian.Uint16(digits[i:]))
		}
		return new(big.Int).SetUint64(n)
	}
	low := len(digits) / 4
	n := joinDigits(digits[2*low:])
	return n.Lsh(n, uint(15*low)).Or(n, joinDigits(digits[:2*low]))
}
