// Package command holds the binary's commands: the engine's own, with our defaults, and those that we add.
package command

import (
	"fmt"
	"os"

	"github.com/redpanda-data/benthos/v4/public/service"
	"github.com/urfave/cli/v2"

	"github.com/rp-connect-python/rp-connect-python/internal/cpython"
	"github.com/rp-connect-python/rp-connect-python/internal/launch"
	"github.com/rp-connect-python/rp-connect-python/internal/lifecycle"
	"github.com/rp-connect-python/rp-connect-python/internal/replay"
	"github.com/rp-connect-python/rp-connect-python/internal/worker"
)

// Run runs the engine's CLI with our commands and defaults, and returns the exit code.
func Run(version string, commands ...*cli.Command) int {
	go holdBallast()
	replay.RepairEngine()
	ctx := lifecycle.NewDrainingContext()
	options := []service.CLIOptFunc{
		service.CLIOptSetBinaryName("rp-connect-python"),
		service.CLIOptSetProductName("rp-connect-python"),
		service.CLIOptSetVersion(version, ""),
		service.CLIOptSetMainSchemaFrom(loopbackSchema(version)),
		service.CLIOptSetEnvVarLookup(launch.LookupVariable),
		service.CLIOptCustomRunFlags(nil, func(c *cli.Context) error {
			ctx.ServesStreams = c.Command.Name == "streams"
			begin(c)
			return nil
		}),
		service.CLIOptOnLoggerInit(func(logger *service.Logger) { launch.AdoptLog(logger, ctx.ServesStreams) }),
		service.CLIOptOnConfigParse(func(conf *service.ParsedConfig) error {
			if timeout, err := conf.FieldDuration("shutdown_timeout"); err == nil { // The engine reports a bad one.
				lifecycle.SetTimeout(timeout)
			}
			delay, _ := conf.FieldDuration("shutdown_delay")
			ctx.HasDelay = delay > 0
			return nil
		}),
		service.CLIOptOnStreamStart(func(streams *service.RunningStreamSummary) error {
			launch.Started()
			launch.ReleaseLog()
			ctx.Listen()
			lifecycle.Started(streams)
			return nil
		}),
	}
	for _, command := range commands {
		options = append(options, service.CLIOptAddCommand(command))
	}

	code, err := service.RunCLIToCode(ctx, options...)
	launch.ReleaseLog()
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
	}
	if failures := lifecycle.Finish(worker.Finish); code == 0 && len(failures) > 0 {
		for _, failure := range failures {
			fmt.Fprintln(os.Stderr, failure)
		}
		return 1
	}
	return code
}

func begin(c *cli.Context) {
	starting := c.Command.Name == "run" || c.Command.Name == "streams"
	paths := append(c.Args().Slice(), c.String("config"))
	launch.Begin(append(paths, c.StringSlice("resources")...), starting)
	if starting {
		lifecycle.Starting()
		go func() { _, _ = cpython.Find("") }() // While the config is read. A component that needs it reports any error.
	}
}

// loopbackSchema keeps the HTTP server to this machine, since in streams mode it accepts configs, and so code.
func loopbackSchema(version string) func() *service.ConfigSchema {
	return func() *service.ConfigSchema {
		schema := service.GlobalEnvironment().FullConfigSchema(version, "")
		schema.SetFieldDefault("127.0.0.1:4195", "http", "address")
		return schema
	}
}
