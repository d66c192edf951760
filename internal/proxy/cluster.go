package proxy

import (
	"context"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/rp-connect-python/rp-connect-python/internal/kafkaconn"
)

// requestTimeout bounds each question to a broker, with its retries.
const requestTimeout = 10 * time.Second

// cluster is the proxy's clients for one Kafka cluster.
type cluster struct {
	connection kafkaconn.Settings
	settings   *Settings
	log        *service.Logger
	stopping   <-chan struct{}

	admin     *kadm.Client
	producer  *producer
	consumers *consumers
}

// newCluster does not wait for Kafka: one cluster that is down must not keep the others from being served.
func newCluster(ctx context.Context, connection kafkaconn.Settings, settings *Settings, log *service.Logger) (*cluster, error) {
	c := &cluster{connection: connection, settings: settings, log: log, stopping: ctx.Done()}
	admin, err := c.connect(kgo.MetadataMinAge(10 * time.Millisecond)) // This is also how long answers are cached.
	if err != nil {
		return nil, err
	}
	c.admin, c.consumers = kadm.NewClient(admin), newConsumers(c)
	if c.producer, err = newProducer(c); err != nil {
		return nil, err
	}
	go func() {
		if probe, err := connection.Connect(ctx); err == nil {
			probe.Close()
		} else if ctx.Err() == nil {
			log.Errorf("Calls will fail until this is mended: %v", err)
		}
	}()
	return c, nil
}

func (c *cluster) connect(options ...kgo.Opt) (*kgo.Client, error) {
	return kgo.NewClient(c.connection.Options(append(options, kafkaconn.WithLogger(c.log))...)...)
}

func (c *cluster) isStopping() bool {
	select {
	case <-c.stopping:
		return true
	default:
		return false
	}
}
