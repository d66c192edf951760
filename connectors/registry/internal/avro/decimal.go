package avro

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"math/big"

	"github.com/cockroachdb/apd/v3"

	"github.com/rp-connect-python/rp-connect-python/internal/logical"
)

// maxDecimalDigits bounds a decimal's digits and its scale, as converting them takes more than linear time.
const maxDecimalDigits = 10_000

// bigDecimal carries its scale in each value, after the unscaled integer.
var bigDecimal = &logicalType{name: "big-decimal", class: classDecimal}

var errDecimalSize = fmt.Errorf("a decimal has more than %d digits", maxDecimalDigits)

func (d *decoder) decimal(s *Schema, b []byte) (any, error) {
	scale, format := int64(s.scale), byte('f')
	if s.logical == bigDecimal {
		inner := decoder{data: b}
		var bytesErr, scaleErr error
		b, bytesErr = inner.bytes()
		scale, scaleErr = inner.long()
		if bytesErr != nil || scaleErr != nil || len(inner.data) > 0 {
			return nil, errors.New("a big-decimal is malformed")
		}
		format = 'G'
	}
	if len(b) > maxDecimalDigits/2 || scale > maxDecimalDigits || scale < -maxDecimalDigits {
		return nil, errDecimalSize
	}
	// Its text has a digit for each place of the scale, however few bytes it takes.
	if err := d.claim(int64(s.scale) / 128); err != nil {
		return nil, err
	}
	unscaled := new(big.Int).SetBytes(b)
	if len(b) > 0 && b[0] >= 0x80 {
		unscaled.Sub(unscaled, modulus(len(b)))
	}
	number := apd.NewWithBigInt(new(apd.BigInt).SetMathBigInt(unscaled), int32(-scale))
	return asText(d, logical.Decimal(number.Text(format))), nil
}

// decimal never rounds: a number with more digits than the schema allows is an error.
func (e *encoder) decimal(s *Schema, value any) error {
	text, isText := textOf(value)
	if c := classOf(value); c == classInteger || c == classFloat {
		digits, _ := json.Marshal(value) // The shortest that read back as the same float. NaN leaves none.
		text, isText = string(digits), true
	}
	if len(text) > maxDecimalDigits {
		return errDecimalSize
	}
	number, _, err := apd.NewFromString(text)
	if !isText || err != nil || number.Form != apd.Finite {
		return mismatch(s, value)
	}
	if number.Exponent > maxDecimalDigits || number.Exponent < -maxDecimalDigits {
		return errDecimalSize
	}

	if s.logical == bigDecimal {
		var inner encoder
		inner.bytes(twosComplement(number, 0))
		e.bytes(binary.AppendVarint(inner.buf, -int64(number.Exponent)))
		return nil
	}
	lost, err := apd.BaseContext.WithPrecision(uint32(s.precision)).Quantize(number, number, int32(-s.scale))
	if err != nil || lost.Inexact() {
		return fmt.Errorf("%s does not fit in %d digits, %d of them after the point", describe(value), s.precision, s.scale)
	}
	return e.raw(s, twosComplement(number, s.size))
}

// twosComplement returns a number's unscaled digits, big-endian, in at least `size` bytes.
func twosComplement(number *apd.Decimal, size int) []byte {
	n := number.Coeff.MathBigInt()
	if !number.Negative || n.Sign() == 0 {
		return n.FillBytes(make([]byte, max(size, n.BitLen()/8+1)))
	}
	size = max(size, new(big.Int).Sub(n, big.NewInt(1)).BitLen()/8+1)
	return new(big.Int).Sub(modulus(size), n).FillBytes(make([]byte, size))
}

func modulus(size int) *big.Int {
	return new(big.Int).Lsh(big.NewInt(1), uint(8*size))
}
