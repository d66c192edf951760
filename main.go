// Command rp-connect-python is Redpanda Connect's engine with Python components.
package main

import (
	"os"

	"github.com/rp-connect-python/rp-connect-python/internal/command"

	_ "github.com/redpanda-data/benthos/v4/public/components/io"
	_ "github.com/redpanda-data/benthos/v4/public/components/pure"
	_ "github.com/redpanda-data/benthos/v4/public/components/pure/extended"
	_ "github.com/rp-connect-python/rp-connect-python/connectors/amqp"
	_ "github.com/rp-connect-python/rp-connect-python/connectors/buffers"
	_ "github.com/rp-connect-python/rp-connect-python/connectors/filecache"
	_ "github.com/rp-connect-python/rp-connect-python/connectors/files"
	_ "github.com/rp-connect-python/rp-connect-python/connectors/kafka"
	_ "github.com/rp-connect-python/rp-connect-python/connectors/methods"
	_ "github.com/rp-connect-python/rp-connect-python/connectors/prometheus"
	_ "github.com/rp-connect-python/rp-connect-python/connectors/registry"
	_ "github.com/rp-connect-python/rp-connect-python/connectors/websocket"
	_ "github.com/rp-connect-python/rp-connect-python/input"
	_ "github.com/rp-connect-python/rp-connect-python/output"
	_ "github.com/rp-connect-python/rp-connect-python/processor"
)

// version is set by setup.py, from pyproject.toml.
var version = "dev"

func main() {
	os.Exit(command.Run(version, command.DevBroker(), command.Doctor(), command.Link(), command.Proxy()))
}
