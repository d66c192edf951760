package methods

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/redpanda-data/benthos/v4/public/bloblang"

	"github.com/rp-connect-python/rp-connect-python/internal/unpack"
)

const paramAlgorithm = "algorithm"

// The engine's decompress() makes a result of any size.
func init() {
	names := strings.Join(slices.Sorted(maps.Keys(unpack.Decompressors)), ", ")
	spec := bloblang.NewPluginSpec().
		Category("Encoding and Encryption").
		Description("Returns the bytes that a compressed string or byte array stands for. It fails if they pass the limit on a message.").
		Param(bloblang.NewStringParam(paramAlgorithm).Description("One of "+names+".")).
		Example("", `root = this.text.compress("gzip").decompress("gzip")`, [2]string{`{"text":"hello"}`, `hello`})
	bloblang.MustRegisterMethodV2("decompress", spec, func(params *bloblang.ParsedParams) (bloblang.Method, error) {
		algorithm, err := params.GetString(paramAlgorithm)
		decompress, found := unpack.Decompressors[algorithm]
		if err == nil && !found {
			err = fmt.Errorf("%s must be one of %s, not %q", paramAlgorithm, names, algorithm)
		}
		return bloblang.BytesMethod(func(compressed []byte) (any, error) { return decompress(compressed) }), err
	})
}
