package proxy

import (
	"log/slog"
	"testing"

	"github.com/redpanda-data/benthos/v4/public/service"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"google.golang.org/protobuf/proto"

	"github.com/rp-connect-python/rp-connect-python/internal/proxy/pb"
)

func TestAPartitionThatDoesNotAnswerHoldsBackNoOther(t *testing.T) {
	broker := kfake.MustCluster(kfake.NumBrokers(1), kfake.SeedTopics(2, "topic"))
	defer broker.Close()
	config, err := LoadConfig("", broker.ListenAddrs(), map[string]any{"start_offset": "earliest", "long_poll_timeout": "1m"})
	if err != nil {
		t.Fatal(err)
	}
	log := service.NewLoggerFromSlog(slog.New(slog.DiscardHandler))
	c, err := newCluster(t.Context(), config.Clusters[config.DefaultCluster], &config.Settings, log)
	if err != nil {
		t.Fatal(err)
	}
	defer c.admin.Close()
	defer closeClusters(map[string]*cluster{"": c}) //nolint:errcheck // Nothing is queued.

	record := toRecord(&pb.ProdRq{Topic: "topic", Message: []byte("value")})
	if err := c.producer.produce(t.Context(), record, 0); err != nil {
		t.Fatal(err)
	}
	broker.Fault(kfake.Fault{
		Keys: []kmsg.Key{kmsg.ListOffsets}, Partitions: []int32{1 - record.Partition}, Err: kerr.UnknownServerError, Count: -1,
	})
	if got, err := c.consumers.next(t.Context(), groupTopic{"group", "topic"}, true); err != nil || string(got.Value) != "value" {
		t.Fatalf("got %v, %v", got, err)
	}
}

func TestAHeaderNameThatIsNotUTF8IsStillDelivered(t *testing.T) {
	response := fromRecord(&kgo.Record{Headers: []kgo.RecordHeader{{Key: "bad\xff"}}})
	if _, err := proto.Marshal(response); err != nil || response.Headers[0].Key != "bad\uFFFD" {
		t.Fatalf("got %v, %v", response, err)
	}
}
