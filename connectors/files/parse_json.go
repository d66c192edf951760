package files

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/redpanda-data/benthos/v4/public/bloblang"
)

const paramUseNumber = "use_number"

// The engine's parse_json() makes every number a float, so 9007199254740993 loses its last digit and 2 reaches Python
// as 2.0.
func init() {
	spec := bloblang.NewPluginSpec().
		Category("Parsing").
		Description("Returns the value of a string of JSON. Integers stay exact, and other numbers become floats.").
		Param(bloblang.NewBoolParam(paramUseNumber).
			Description("Whether every number keeps the digits that it was written with.").Optional()).
		Example("", `root = this.text.parse_json()`, [2]string{`{"text":"[9007199254740993,0.50]"}`, `[9007199254740993,0.5]`})
	bloblang.MustRegisterMethodV2("parse_json", spec, func(params *bloblang.ParsedParams) (bloblang.Method, error) {
		useNumber, err := params.GetOptionalBool(paramUseNumber)
		keepsDigits := useNumber != nil && *useNumber
		return bloblang.BytesMethod(func(text []byte) (any, error) { return parseJSON(text, keepsDigits) }), err
	})
}

func parseJSON(text []byte, keepsDigits bool) (value any, err error) {
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	if err = decoder.Decode(&value); err == nil && !keepsDigits {
		value, err = convertNumbers(value)
	}
	if err != nil {
		return nil, fmt.Errorf("failed to parse value as JSON: %w", err) // Configs may match the engine's text.
	}
	return value, nil
}

// convertNumbers replaces each json.Number with an int64 or a float64. An integer too large for an int64 is left as it
// is: Bloblang writes it exactly, and calculates with it as a float.
func convertNumbers(value any) (_ any, err error) {
	switch v := value.(type) {
	case json.Number:
		if strings.ContainsAny(string(v), ".eE") {
			return v.Float64()
		}
		if integer, err := v.Int64(); err == nil {
			return integer, nil
		}
	case []any:
		for i, item := range v {
			if v[i], err = convertNumbers(item); err != nil {
				return nil, err
			}
		}
	case map[string]any:
		for key, item := range v {
			if v[key], err = convertNumbers(item); err != nil {
				return nil, err
			}
		}
	}
	return value, nil
}
