// Package command holds the binary's commands: the engine's own, with our defaults, and those that we add.
package command

import (
	"context"
	"fmt"
	"os"
	"slices"

	"github.com/redpanda-data/benthos/v4/public/service"
	"github.com/urfave/cli/v2"

	"github.com/rp-connect-python/rp-connect-python/internal/cpython"
	"github.com/rp-connect-python/rp-connect-python/internal/delivery"
	"github.com/rp-connect-python/rp-connect-python/internal/enginefix"
	"github.com/rp-connect-python/rp-connect-python/internal/launch"
	"github.com/rp-connect-python/rp-connect-python/internal/lifecycle"
	"github.com/rp-connect-python/rp-connect-python/internal/series"
	"github.com/rp-connect-python/rp-connect-python/internal/worker"
)

// Run runs the engine's CLI with our commands and defaults, and returns the exit code.
func Run(version string, commands ...*cli.Command) int {
	go holdBallast()
	if err := delivery.Install(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		return 1
	}
	series.Install()
	ctx := &enginefix.CLIContext{Context: context.Background()}
	var builder *service.CLIOptBuilder
	var servesStreams bool
	options := []service.CLIOptFunc{
		func(b *service.CLIOptBuilder) { builder = b },
		service.CLIOptSetBinaryName("rp-connect-python"),
		service.CLIOptSetProductName("rp-connect-python"),
		service.CLIOptSetVersion(version, ""),
		service.CLIOptSetMainSchemaFrom(func() *service.ConfigSchema { return launch.Schema(version) }),
		service.CLIOptSetEnvVarLookup(launch.LookupVariable),
		service.CLIOptCustomRunFlags(nil, func(c *cli.Context) error {
			servesStreams = c.Command.Name == "streams"
			begin(c, builder)
			return nil
		}),
		service.CLIOptOnConfigParse(func(conf *service.ParsedConfig) error {
			if timeout, err := conf.FieldDuration("shutdown_timeout"); err == nil { // The engine reports a bad one.
				delay, _ := conf.FieldDuration("shutdown_delay")
				lifecycle.SetTimes(timeout, delay)
			}
			return delivery.Enforce(conf)
		}),
		service.CLIOptOnStreamStart(func(summary *service.RunningStreamSummary) error {
			series.Watch(summary)
			launch.Started()
			lifecycle.Listen(servesStreams)
			ctx.AfterSubscribing(lifecycle.RepeatSignal)
			lifecycle.Started()
			return nil
		}),
	}
	for _, command := range commands {
		options = append(options, service.CLIOptAddCommand(command))
	}

	code, err := service.RunCLIToCode(ctx, options...)
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
	}
	if failures := lifecycle.Finish(worker.Finish); code == 0 && len(failures) > 0 {
		for _, failure := range slices.Backward(failures) { // The first is the cause of the others, and is read if it is last.
			fmt.Fprintln(os.Stderr, failure)
		}
		return 1
	}
	return code
}

func begin(c *cli.Context, builder *service.CLIOptBuilder) {
	starting := c.Command.Name == "run" || c.Command.Name == "streams"
	paths := append(c.Args().Slice(), c.String("config"))
	launch.Begin(append(paths, c.StringSlice("resources")...), starting)
	if starting || c.Command.Name == c.App.Name { // The engine also runs a config with no command.
		enginefix.LogToStderr(builder)
	}
	if starting {
		lifecycle.Starting()
		go func() { _, _ = cpython.Find("") }() // While the config is read. A component that needs it reports any error.
	}
}
