package methods

import (
	"errors"
	"fmt"

	"github.com/redpanda-data/benthos/v4/public/bloblang"

	"github.com/rp-connect-python/rp-connect-python/internal/limits"
)

const paramSchema = "schema"

// The engine's json_schema() converts every number exactly, and would take hours over a very long one. It still does the work.
func init() {
	engine := bloblang.GlobalEnvironment().WithoutMethods() // A copy, which keeps the engine's method.
	spec := bloblang.NewPluginSpec().
		Category("Object & Array Manipulation").
		Description("Returns a value if it matches a JSON schema, and otherwise fails.").
		Param(bloblang.NewStringParam(paramSchema).Description("The schema, as JSON.")).
		Example("", `root = this.json_schema("""{"required":["id"]}""")`, [2]string{`{"id":1}`, `{"id":1}`})
	bloblang.MustRegisterMethodV2("json_schema", spec, func(params *bloblang.ParsedParams) (bloblang.Method, error) {
		schema, err := params.GetString(paramSchema)
		if err != nil {
			return nil, err
		}
		validate, err := engine.Parse(fmt.Sprintf("root = this.json_schema(%q)", schema))
		return func(value any) (any, error) {
			if limits.HasLongNumber(value) {
				return nil, limits.ErrLongNumber
			}
			_, err := validate.Query(value)
			for errors.Unwrap(err) != nil { // The outer errors name places in our mapping, and not in the user's.
				err = errors.Unwrap(err)
			}
			return value, err
		}, err
	})
}
