// Package methods replaces the Bloblang methods that have no limits, under the same names.
package methods

import (
	// The last registration of a name wins, and this import makes the engine's come first.
	_ "github.com/redpanda-data/benthos/v4/public/components/pure"
)
