// Package files replaces the engine's inputs, scanners and outputs for files, pipes and sockets, under the same
// names and fields. The engine's take a damaged file for a whole one, and make two writes for each message.
package files

import (
	"fmt"

	"github.com/redpanda-data/benthos/v4/public/service"

	// The last registration of a name wins, and these imports make the engine's come first.
	_ "github.com/redpanda-data/benthos/v4/public/components/io"
	_ "github.com/redpanda-data/benthos/v4/public/components/pure"
)

// The fields that several components have.
const (
	fieldCodec          = "codec"
	fieldMaxBufferSize  = "max_buffer_size"
	fieldParseHeaderRow = "parse_header_row"
	fieldLazyQuotes     = "lazy_quotes"
)

func countField(name string) *service.ConfigField {
	return service.NewIntField(name).LintRule(`root = if this < 1 { "must be at least 1" }`)
}

// readCount reads a countField. It checks the value again, because the lint can be turned off.
func readCount(conf *service.ParsedConfig, name string) (int, error) {
	count, err := conf.FieldInt(name)
	if err == nil && count < 1 {
		err = fmt.Errorf("%s must be at least 1, not %d", name, count)
	}
	return count, err
}
