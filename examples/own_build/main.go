// Command own_build is a Connect build of your own, with the three `python` components added.
package main

import (
	"context"

	"github.com/redpanda-data/benthos/v4/public/service"

	_ "github.com/redpanda-data/benthos/v4/public/components/io"
	_ "github.com/redpanda-data/benthos/v4/public/components/pure"

	"github.com/rp-connect-python/rp-connect-python/engine"
	_ "github.com/rp-connect-python/rp-connect-python/input"
	_ "github.com/rp-connect-python/rp-connect-python/output"
	_ "github.com/rp-connect-python/rp-connect-python/processor"
)

func main() {
	engine.Repair()
	service.RunCLI(context.Background())
}
