package replay

import (
	_ "unsafe" // For go:linkname.

	"github.com/redpanda-data/benthos/v4/public/service"
)

//go:linkname errTypeClosed github.com/redpanda-data/benthos/v4/internal/component.ErrTypeClosed
var errTypeClosed error

// unifyEndOfInput makes the engine's two errors for the end of an input one. Its `file` input ends with the internal
// one, and its replay waits for outcomes only after the public one, so a file's last rejections would be lost.
func unifyEndOfInput() { service.ErrEndOfInput = errTypeClosed }
