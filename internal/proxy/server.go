// Package proxy serves Kafka over Kafka-Pixy's gRPC protocol.
//
// A call goes from the service to a cluster, which has one producer and a subscription for each group and topic
// in use. A subscription is a member of the Kafka group: it feeds a dispatcher, which hands messages to callers
// and folds their acknowledgements into an ackSet for each partition, and it commits those sets.
package proxy

//go:generate python ../../scripts/generate_stubs.py

import (
	"context"
	"errors"
	"fmt"
	"net"
	"sync"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"
	"google.golang.org/grpc"
	"google.golang.org/grpc/keepalive"

	"github.com/rp-connect-python/rp-connect-python/internal/proxy/pb"
)

const (
	maxRequestBytes = 64 << 20

	// A fixed flow-control window turns off gRPC's bandwidth probing, which costs a ping on nearly every small call.
	windowBytes = 4 << 20
	// Long-lived goroutines spare each call the growing of a new stack. Calls beyond them get their own.
	streamWorkers = 16
)

// Serve runs a proxy until ctx ends, then commits, leaves its groups and writes what is queued.
// It calls listening once it takes calls.
func Serve(ctx context.Context, config *Config, log *service.Logger, listening func(net.Addr)) error {
	address, err := net.ResolveTCPAddr("tcp", config.Listen)
	if err != nil {
		return fmt.Errorf("listen must be HOST:PORT: %w", err)
	}
	if err := config.Security.permits(address); err != nil {
		return err
	}
	options, err := config.Security.serverOptions()
	if err != nil {
		return err
	}
	ctx, stop := context.WithCancel(ctx)
	defer stop()

	clusters := map[string]*cluster{}
	for name, connection := range config.Clusters {
		c, err := newCluster(ctx, connection, &config.Settings, log.With("cluster", name))
		if err != nil {
			return fmt.Errorf("cluster %s: %w", name, err)
		}
		defer c.admin.Close()
		clusters[name] = c
	}
	listener, err := net.ListenTCP("tcp", address)
	if err != nil {
		return err
	}
	server := grpc.NewServer(append(options,
		grpc.ChainUnaryInterceptor(answerBeforeDeadline),
		grpc.MaxRecvMsgSize(maxRequestBytes),
		grpc.StaticStreamWindowSize(windowBytes),
		grpc.StaticConnWindowSize(windowBytes),
		grpc.NumStreamWorkers(streamWorkers),
		grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: 5 * time.Second, PermitWithoutStream: true}),
	)...)
	pb.RegisterKafkaPixyServer(server, &pixy{clusters: clusters, defaultCluster: config.DefaultCluster})

	served := make(chan error, 1)
	go func() {
		served <- server.Serve(listener)
		stop()
	}()
	listening(listener.Addr())
	<-ctx.Done()

	// The server outlives the clusters, to take the acknowledgements of messages in hand.
	log.Info("Shutting down")
	err = closeClusters(clusters)
	defer time.AfterFunc(handoverGrace, server.Stop).Stop()
	server.GracefulStop()
	if failure := <-served; !errors.Is(failure, grpc.ErrServerStopped) {
		err = errors.Join(err, failure)
	}
	return err
}

func closeClusters(clusters map[string]*cluster) (err error) {
	var closing sync.WaitGroup
	var mu sync.Mutex
	for name, c := range clusters {
		closing.Go(c.consumers.close)
		closing.Go(func() {
			if failure := c.producer.close(); failure != nil {
				mu.Lock()
				defer mu.Unlock()
				err = errors.Join(err, fmt.Errorf("cluster %s: %w", name, failure))
			}
		})
	}
	closing.Wait()
	return err
}
