package launch

import (
	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/rp-connect-python/rp-connect-python/internal/delivery"
)

// Schema returns the fields of a main config: the engine's, and `on_error`.
func Schema(version string) *service.ConfigSchema {
	schema := service.GlobalEnvironment().FullConfigSchema(version, "").Field(delivery.Field())
	// In streams mode the HTTP server accepts configs, and so code.
	schema.SetFieldDefault("127.0.0.1:4195", "http", "address")
	return schema
}
