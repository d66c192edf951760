// Command rp-connect-python is Redpanda Connect's engine with Python components.
package main

import (
	"context"
	"fmt"
	"os"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/rp-connect-python/rp-connect-python/internal/command"

	_ "github.com/redpanda-data/benthos/v4/public/components/io"
	_ "github.com/redpanda-data/benthos/v4/public/components/pure"
	_ "github.com/rp-connect-python/rp-connect-python/connectors/amqp"

	_ "github.com/rp-connect-python/rp-connect-python/connectors/kafka"
	_ "github.com/rp-connect-python/rp-connect-python/connectors/prometheus"
	_ "github.com/rp-connect-python/rp-connect-python/connectors/registry"
	_ "github.com/rp-connect-python/rp-connect-python/connectors/scanner"
)

// version is set by setup.py, from pyproject.toml.
var version = "dev"

func main() {
	code, err := service.RunCLIToCode(context.Background(),
		service.CLIOptSetBinaryName("rp-connect-python"),
		service.CLIOptAddCommand(command.DevBroker()),
		service.CLIOptAddCommand(command.Link()),
		service.CLIOptAddCommand(command.Proxy()),
		service.CLIOptSetVersion(version, ""),
	)
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
	}
	os.Exit(code)
}
