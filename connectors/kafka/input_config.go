package kafka

import (
	"errors"
	"fmt"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/rp-connect-python/rp-connect-python/internal/kafkaconn"
)

const (
	fieldTopics          = "topics"
	fieldRegexpTopics    = "regexp_topics"
	fieldConsumerGroup   = "consumer_group"
	fieldStartOffset     = "start_offset"
	fieldCommitPeriod    = "commit_period"
	fieldCommitOffsets   = "commit_offsets"
	fieldFetchMaxBytes   = "fetch_max_bytes"
	fieldFetchMaxWait    = "fetch_max_wait"
	fieldSessionTimeout  = "session_timeout"
	fieldIsolationLevel  = "transaction_isolation_level"
	fieldUnordered       = "unordered_processing"
	fieldEnabled         = "enabled"
	fieldCheckpointLimit = "checkpoint_limit"
	fieldStopAtEnd       = "stop_at_end"
)

func inputSpec() *service.ConfigSpec {
	return service.NewConfigSpec().
		Stable().
		Categories("Services").
		Summary("Reads records from Kafka or Redpanda, at least once and in order.").
		Description(`
A batch holds whatever has arrived from one partition. The partition's next batch waits until this one is acknowledged, so its order holds from input to output whatever `+"`pipeline.threads`"+` is.

In a consumer group, an offset is committed only when it and all before it are acknowledged: on a timer, on a rebalance and at shutdown.

Each message has its record's headers as metadata, with a list of values for a name that is repeated. It also has these, which a header cannot overwrite: `+
			"`kafka_key` (absent for a null key), `kafka_topic`, `kafka_partition`, `kafka_offset`, `kafka_timestamp_ms`, "+
			"`kafka_timestamp_unix`, `kafka_timestamp_type` (`LogAppendTime` if the broker set the time, and otherwise absent), "+
			"`kafka_lag` and `kafka_tombstone_message` (true for a null value).").
		Fields(kafkaconn.Fields()...).
		Fields(
			service.NewStringListField(fieldTopics).
				Description("The topics to read. An item may hold several, separated by commas. Without a consumer group, `topic:0` reads one partition, `topic:0-3` a range of them, and `topic:0:100` starts at an offset.").
				Example([]string{"orders", "refunds"}).Example([]string{"orders:0-3"}),
			service.NewBoolField(fieldRegexpTopics).
				Description("Whether each item of `topics` is a regular expression. Topics that are created later are found within seconds.").
				Default(false).Example(true),
			service.NewStringField(fieldConsumerGroup).
				Description("The group that shares out the partitions and remembers the offsets. Without one, every run reads every partition from `start_offset`.").
				Default("").Example("billing"),
			service.NewStringEnumField(fieldStartOffset, "earliest", "latest").
				Description("Where to start in a partition that has no committed offset, or one that is outside the log: at its oldest record, or at those written after the input connects.").
				Default("earliest").Example("latest"),
			service.NewBoolField(fieldStopAtEnd).
				Description("Whether the input ends once every assigned partition has reached the end that it had at the start.").
				Default(false).Example(true),
			service.NewDurationField(fieldCommitPeriod).
				Description("How often acknowledged offsets are committed. A crash repeats the records since the last commit.").
				Default("5s").Example("1s").Advanced(),
			service.NewBoolField(fieldCommitOffsets).
				Description("Whether to commit at all. If false, the input starts from the group's offsets and leaves them as they are.").
				Default(true).Example(false).Advanced(),
			service.NewStringField(fieldFetchMaxBytes).
				Description("The most that one broker sends at a time, before decompression. Less is asked for if the records unpack to over 32 MiB. A larger record still arrives.").
				Default("16MiB").Example("4MiB").Advanced(),
			service.NewDurationField(fieldFetchMaxWait).
				Description("How long a broker holds a fetch that finds no records. New records end the wait at once.").
				Default("500ms").Example("5s").Advanced(),
			service.NewDurationField(fieldSessionTimeout).
				Description("How long the group waits for a silent member before giving its partitions to others.").
				Default("45s").Example("10s").Advanced(),
			service.NewStringEnumField(fieldIsolationLevel, "read_committed", "read_uncommitted").
				Description("Whether the records of open and aborted transactions are left out.").
				Default("read_committed").Example("read_uncommitted").Advanced(),
			service.NewBoolField(service.AutoRetryNacksToggleFieldName).
				Description("Whether a rejected message is replayed until it is delivered, which halts its partition meanwhile. If false, it is logged, and its offset is committed.").
				Default(true).Example(false),
			service.NewObjectField(fieldUnordered,
				service.NewBoolField(fieldEnabled).
					Description("Whether several batches of one partition may be in flight at once.").
					Default(false).Example(true),
				service.NewIntField(fieldCheckpointLimit).
					Description("The most messages of one partition that may be in flight, or waiting on an earlier one to be committed. "+
						"If it is not set, that is 1,024 besides those that a `batching` policy or a window holds.").
					Optional().Example(10000),
			).Description("Trades a partition's order for parallel work on it. Delivery is still at least once.").Advanced(),
		).
		LintRule(`
let pinned = !this.regexp_topics.or(false) && this.topics.or([]).any(topic -> topic.contains(":"))
root = if $pinned && this.consumer_group.or("") != "" {
  [ "topics cannot name partitions when there is a consumer_group, as the group assigns them" ]
}`).
		Example("Read as a group", "Copies of this config share the topic's partitions.", `
input:
  redpanda:
    seed_brokers: [localhost:9092]
    topics: [orders]
    consumer_group: billing
`)
}

type inputConfig struct {
	connection kafkaconn.Settings
	topics     subscription
	group      string
	fromLatest bool
	stopAtEnd  bool
	committed  bool // whether only committed transactions are read
	replay     bool
	commit     bool

	checkpointLimit checkpointLimit

	fetchMaxBytes int32
	fetchOptions  []kgo.Opt
	groupOptions  []kgo.Opt
}

func parseInputConfig(conf *service.ParsedConfig) (c inputConfig, err error) {
	var (
		topics                                  []string
		start, isolation                        string
		regexps, unordered                      bool
		commitPeriod, fetchWait, sessionTimeout time.Duration
		errs                                    [15]error
	)
	c.connection, errs[0] = kafkaconn.FromConfig(conf)
	topics, errs[1] = conf.FieldStringList(fieldTopics)
	regexps, errs[2] = conf.FieldBool(fieldRegexpTopics)
	c.group, errs[3] = conf.FieldString(fieldConsumerGroup)
	start, errs[4] = conf.FieldString(fieldStartOffset)
	c.stopAtEnd, errs[5] = conf.FieldBool(fieldStopAtEnd)
	commitPeriod, errs[6] = conf.FieldDuration(fieldCommitPeriod)
	c.fetchMaxBytes, errs[7] = fieldSize(conf, fieldFetchMaxBytes, 1)
	fetchWait, errs[8] = conf.FieldDuration(fieldFetchMaxWait)
	sessionTimeout, errs[9] = conf.FieldDuration(fieldSessionTimeout)
	isolation, errs[10] = conf.FieldString(fieldIsolationLevel)
	c.replay, errs[11] = conf.FieldBool(service.AutoRetryNacksToggleFieldName)
	unordered, errs[12] = conf.FieldBool(fieldUnordered, fieldEnabled)
	c.checkpointLimit, errs[13] = parseCheckpointLimit(conf.Namespace(fieldUnordered))
	c.commit, errs[14] = conf.FieldBool(fieldCommitOffsets)
	if err := errors.Join(errs[:]...); err != nil {
		return c, err
	}

	if c.topics, err = parseSubscription(topics, regexps); err != nil {
		return c, fmt.Errorf("%s: %w", fieldTopics, err)
	}
	if c.group != "" && len(c.topics.pinned) > 0 {
		return c, errors.New("topics cannot name partitions when there is a consumer_group, as the group assigns them")
	}
	if !unordered {
		c.checkpointLimit = checkpointLimit{}
	}
	c.fromLatest = start == "latest"
	c.committed = isolation == "read_committed"

	c.fetchOptions = []kgo.Opt{
		kgo.BrokerMaxReadBytes(brokerLimit(c.fetchMaxBytes)),
		kgo.FetchMaxWait(fetchWait),
		// Transaction markers take up offsets, which must be passed to reach a partition's end.
		kgo.KeepControlRecords(),
	}
	if c.committed {
		c.fetchOptions = append(c.fetchOptions, kgo.FetchIsolationLevel(kgo.ReadCommitted()))
	}
	c.groupOptions = []kgo.Opt{
		kgo.ConsumerGroup(c.group),
		kgo.AutoCommitMarks(),
		kgo.AutoCommitInterval(commitPeriod),
		kgo.SessionTimeout(sessionTimeout),
		kgo.HeartbeatInterval(min(time.Second, sessionTimeout/3)),
	}
	options := c.connection.Options(c.fetchOptions...)
	if c.group != "" {
		options = append(options, c.groupOptions...)
	}
	return c, kgo.ValidateOpts(options...)
}
