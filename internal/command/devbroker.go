package command

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/signal"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/sr/srfake"
	"github.com/urfave/cli/v2"

	"github.com/rp-connect-python/rp-connect-python/internal/httpguard"
)

// DevBroker serves an in-memory Kafka broker and schema registry, for examples and tests.
func DevBroker() *cli.Command {
	return &cli.Command{
		Name:  "dev-broker",
		Usage: "Serve an in-memory Kafka broker and schema registry on 127.0.0.1",
		Description: "For examples and tests: everything is forgotten at exit. A topic is created, with one partition, when\n" +
			"a producer first asks for it. Both addresses are printed once they accept connections.",
		Flags: []cli.Flag{
			&cli.IntFlag{Name: "port", Value: 9092, Usage: "the broker's port; 0 picks a free one"},
			&cli.IntFlag{Name: "registry-port", Value: 8081, Usage: "the schema registry's port; 0 picks a free one"},
			&cli.StringSliceFlag{Name: "topic", Usage: "a topic to create at the start, as `NAME:PARTITIONS`"},
		},
		Action: func(c *cli.Context) error {
			if c.Args().Present() {
				return fmt.Errorf("dev-broker takes flags only, but got %q", c.Args().First())
			}
			ctx, stop := signal.NotifyContext(c.Context, os.Interrupt, syscall.SIGTERM)
			defer stop()
			return serveDevBroker(ctx, c.Int("port"), c.Int("registry-port"), c.StringSlice("topic"))
		},
	}
}

func serveDevBroker(ctx context.Context, port, registryPort int, topics []string) error {
	cluster, err := kfake.NewCluster(
		kfake.Ports(port),
		kfake.AllowAutoTopicCreation(),
		kfake.DefaultNumPartitions(1),
		kfake.GroupMinSessionTimeout(time.Second),
	)
	if err != nil {
		return fmt.Errorf("cannot serve the broker (see --port): %w", err)
	}
	defer cluster.Close()
	for _, topic := range topics {
		if err := createTopic(cluster, topic); err != nil {
			return fmt.Errorf("--topic %s: %w", topic, err)
		}
	}

	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:"+strconv.Itoa(registryPort))
	if err != nil {
		return fmt.Errorf("cannot serve the schema registry (see --registry-port): %w", err)
	}
	handler := httpguard.NewCallers(listener.Addr().String(), nil).Local(srfake.NewRegistry().Handler())
	registry := &http.Server{Handler: handler, ReadHeaderTimeout: time.Minute}
	context.AfterFunc(ctx, func() { _ = registry.Close() })

	fmt.Printf("broker: %s\nregistry: http://%s\n", cluster.ListenAddrs()[0], listener.Addr())
	if err := registry.Serve(listener); ctx.Err() == nil {
		return err
	}
	return nil
}

func createTopic(cluster *kfake.Cluster, flag string) error {
	name, count, counted := strings.Cut(flag, ":")
	if name == "" {
		return errors.New("the name is missing")
	}
	if !counted {
		count = "1"
	}
	partitions, err := strconv.ParseInt(count, 10, 16)
	if err != nil || partitions < 1 {
		return fmt.Errorf("the number of partitions must be from 1 to 32767, not %q", count)
	}
	return cluster.CreateTopic(name, int32(partitions), nil)
}
