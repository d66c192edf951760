package command

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/redpanda-data/benthos/v4/public/service"
	"github.com/urfave/cli/v2"

	"github.com/rp-connect-python/rp-connect-python/internal/proxy"
)

// Proxy serves Kafka over gRPC.
func Proxy() *cli.Command {
	flags := []cli.Flag{
		&cli.StringSliceFlag{Name: "brokers", Usage: "The Kafka brokers to contact first, as `HOST:PORT[,...]`."},
		&cli.StringFlag{Name: "config", Usage: "A YAML `FILE` with clusters, tls, token, and any setting below."},
	}
	for _, option := range proxy.Options() {
		switch value := option.Default.(type) {
		case string:
			flags = append(flags, &cli.StringFlag{Name: proxyFlagName(option), Usage: option.Help, Value: value})
		case int:
			flags = append(flags, &cli.IntFlag{Name: proxyFlagName(option), Usage: option.Help, Value: value})
		case bool:
			flags = append(flags, &cli.BoolFlag{Name: proxyFlagName(option), Usage: option.Help, Value: value})
		}
	}
	return &cli.Command{
		Name:  "proxy",
		Usage: "Serve Kafka over Kafka-Pixy's gRPC protocol",
		Description: "A flag wins over the config file, where its name has underscores for hyphens.\n" +
			"The address is printed once it takes calls.",
		Flags:  flags,
		Action: runProxy,
	}
}

func proxyFlagName(option proxy.Option) string {
	return strings.ReplaceAll(option.Name, "_", "-")
}

func runProxy(c *cli.Context) error {
	if c.Args().Present() {
		return fmt.Errorf("proxy takes flags only, but got %q: a config file goes after --config", c.Args().First())
	}
	given := map[string]any{}
	for _, option := range proxy.Options() {
		if name := proxyFlagName(option); c.IsSet(name) {
			given[option.Name] = c.Value(name)
		}
	}
	config, err := proxy.LoadConfig(c.String("config"), c.StringSlice("brokers"), given)
	if err != nil {
		return err
	}
	ctx, stop := signal.NotifyContext(c.Context, os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop) // A second signal ends the process at once.
	log := service.NewLoggerFromSlog(slog.New(slog.NewTextHandler(stderr, nil)))
	return proxy.Serve(ctx, config, log, func(address net.Addr) { fmt.Printf("proxy: %s\n", address) })
}
