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
	"github.com/rp-connect-python/rp-connect-python/internal/httpguard"
	"github.com/rp-connect-python/rp-connect-python/internal/launch"
	"github.com/rp-connect-python/rp-connect-python/internal/lifecycle"
	"github.com/rp-connect-python/rp-connect-python/internal/secrets"
	"github.com/rp-connect-python/rp-connect-python/internal/series"
	"github.com/rp-connect-python/rp-connect-python/internal/worker"
)

var stderr = secrets.Writer{To: os.Stderr, Hide: secrets.HideBytes}

// Run runs the engine's CLI with our commands and defaults, and returns the exit code.
func Run(version string, commands ...*cli.Command) int {
	go holdBallast()
	enginefix.Observe(func(c *enginefix.Component) { secrets.AddComponent(c.Name, c.Fields()) }, httpguard.Protect)
	if err := delivery.Install(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		return 1
	}
	series.Install()
	args, err := guardEditor(os.Args)
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		return 1
	}
	ctx := &enginefix.CLIContext{Context: context.Background()}
	var builder *service.CLIOptBuilder
	var servesStreams bool
	options := []service.CLIOptFunc{
		func(b *service.CLIOptBuilder) {
			builder = b
			enginefix.SetOutputs(b, os.Stdout, stderr) // `lint` takes its output before begin is called.
		},
		service.CLIOptSetArgs(args...),
		service.CLIOptSetBinaryName("rp-connect-python"),
		service.CLIOptSetProductName("rp-connect-python"),
		service.CLIOptSetVersion(version, ""),
		service.CLIOptSetMainSchemaFrom(func() *service.ConfigSchema { return launch.Schema(version) }),
		service.CLIOptSetEnvVarLookup(launch.LookupVariable),
		service.CLIOptCustomRunFlags(nil, func(c *cli.Context) error {
			servesStreams = c.Command.Name == "streams"
			return begin(c, builder)
		}),
		service.CLIOptOnLoggerInit(func(logger *service.Logger) {
			enginefix.FilterLog(logger, secrets.Hide)
			launch.ReportReloadsTo(logger)
		}),
		service.CLIOptOnConfigParse(func(conf *service.ParsedConfig) error {
			httpguard.Protect(enginefix.MainServer(conf))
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
		fmt.Fprintln(stderr, err)
	}
	if failures := lifecycle.Finish(worker.Finish); code == 0 && len(failures) > 0 {
		for _, failure := range slices.Backward(failures) { // The first is the cause of the others, and is read if it is last.
			fmt.Fprintln(stderr, failure)
		}
		return 1
	}
	return code
}

func begin(c *cli.Context, builder *service.CLIOptBuilder) error {
	starting := c.Command.Name == "run" || c.Command.Name == "streams"
	paths := configPaths(c)
	launch.Begin(paths, starting)
	switch c.Command.Name {
	case "run", "streams", c.App.Name: // The engine also runs a config with no command. The log has a filter of its own.
		enginefix.SetOutputs(builder, os.Stderr, os.Stderr)
	case "echo":
		enginefix.SetOutputs(builder, secrets.Writer{To: os.Stdout, Hide: secrets.HideConfig}, stderr)
	case "lint", "test":
		enginefix.SetOutputs(builder, secrets.Writer{To: os.Stdout, Hide: secrets.HideBytes}, stderr)
	default:
		return nil
	}
	if starting {
		lifecycle.Starting()
		go func() { _, _ = cpython.Find("") }() // While the config is read. A component that needs it reports any error.
	}
	if c.Command.Name == "test" {
		return launch.InspectTests(c.Args().Slice(), flagValues(c, "resources"))
	}
	if len(paths) == 0 {
		paths = enginefix.DefaultConfigPaths(builder)
	}
	return launch.Inspect(paths)
}

// configPaths returns the files, folders and patterns that the command line gives for configs.
func configPaths(c *cli.Context) []string {
	paths := append(c.Args().Slice(), c.String("config"), c.String("observability"))
	return slices.DeleteFunc(append(paths, flagValues(c, "resources")...), func(path string) bool { return path == "" })
}

// flagValues returns the values of a flag that may stand before the command or after it.
func flagValues(c *cli.Context, name string) []string {
	for _, level := range c.Lineage() {
		if values := level.StringSlice(name); len(values) > 0 {
			return values
		}
	}
	return nil
}
