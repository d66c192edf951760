package prometheus

import (
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/push"
	dto "github.com/prometheus/client_model/go"
	"github.com/redpanda-data/benthos/v4/public/service"
)

const (
	fieldPushURL      = "push_url"
	fieldPushInterval = "push_interval"
	fieldPushJob      = "push_job_name"
	fieldPushInstance = "push_instance"
	fieldPushAuth     = "push_basic_auth"
	fieldUsername     = "username"
	fieldPassword     = "password"

	// A gateway that does not answer must not hold up shutdown for long.
	pushTimeout = 5 * time.Second
)

func pushFields() []*service.ConfigField {
	return []*service.ConfigField{
		service.NewURLField(fieldPushURL).
			Description("A Pushgateway, which is sent all metrics at shutdown. Leave `/metrics/job/...` off the URL.").
			Optional().Example("http://localhost:9091").Advanced(),
		service.NewStringField(fieldPushInterval).
			Description("How often to push while running, too.").
			Optional().Example("30s").Advanced(),
		service.NewStringField(fieldPushJob).
			Description("The job that pushed metrics are filed under.").
			Default("benthos_push").Example("nightly_import").Advanced(),
		service.NewStringField(fieldPushInstance).
			Description("The `instance` label of pushed metrics. A push replaces the last with the same job and instance, " +
				"and the gateway forgets none. By default it is the host's name and an id that no other running copy has. " +
				"Ids are kept in the user's cache directory, and one is used again after five idle minutes. Set this where " +
				"that directory or the host's name does not last, as in a container. Empty means no label.").
			Optional().Example("${POD_NAME}").Advanced(),
		service.NewObjectField(fieldPushAuth,
			service.NewStringField(fieldUsername).Description("The user's name.").Default("").Example("metrics"),
			service.NewStringField(fieldPassword).Description("The password.").Default("").Example("${PUSH_PASSWORD}").Secret(),
		).Description("Basic authentication for the Pushgateway.").Advanced(),
	}
}

// pusher sends metrics to a Pushgateway, at intervals and once more at the end.
type pusher struct {
	finish func() // returns after the last push; harmless to repeat
}

// startPusher returns nil if the config names no gateway.
func startPusher(conf *service.ParsedConfig, metrics prometheus.Gatherer, log *service.Logger) (*pusher, error) {
	if !isSet(conf, fieldPushURL) {
		return nil, nil
	}
	gateway, err := parseGateway(conf)
	if err != nil {
		return nil, err
	}
	gateway.Gatherer(withoutGroupingLabels{metrics})

	var ticks <-chan time.Time
	if isSet(conf, fieldPushInterval) {
		interval, err := conf.FieldDuration(fieldPushInterval)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", fieldPushInterval, err)
		}
		if interval <= 0 {
			return nil, fmt.Errorf("%s must be above zero, not %v", fieldPushInterval, interval)
		}
		ticks = time.Tick(interval)
	}

	self := parseInstance(conf)
	if self.name != "" {
		gateway.Grouping("instance", self.name)
	}

	stop := make(chan struct{})
	var running sync.WaitGroup
	running.Go(func() {
		defer self.release()
		for last := false; !last; {
			select {
			case <-ticks:
			case <-stop:
				last = true
			}
			if err := gateway.Push(); err != nil {
				log.Errorf("Failed to push metrics: %v", err)
			}
			self.notePush()
		}
	})
	return &pusher{finish: sync.OnceFunc(func() {
		close(stop)
		running.Wait()
	})}, nil
}

func parseInstance(conf *service.ParsedConfig) instance {
	if name, err := conf.FieldString(fieldPushInstance); err == nil {
		return instance{name: name}
	}
	address, _ := conf.FieldString(fieldPushURL)
	job, _ := conf.FieldString(fieldPushJob)
	return claimInstance(address, job)
}

// withoutGroupingLabels renames `job` and `instance`, as Prometheus does in a scrape. The client would refuse to push
// them, since the gateway overwrites their values.
type withoutGroupingLabels struct{ prometheus.Gatherer }

func (g withoutGroupingLabels) Gather() ([]*dto.MetricFamily, error) {
	families, err := g.Gatherer.Gather()
	for _, family := range families {
		for _, metric := range family.GetMetric() {
			metric.Label = renamed(renamed(metric.GetLabel(), "job"), "instance")
		}
	}
	return families, err
}

// renamed changes a copy, since the labels belong to the live metric.
func renamed(labels []*dto.LabelPair, name string) []*dto.LabelPair {
	index := func() int {
		return slices.IndexFunc(labels, func(label *dto.LabelPair) bool { return label.GetName() == name })
	}
	i := index()
	if i < 0 {
		return labels
	}
	for index() >= 0 {
		name = "exported_" + name
	}
	labels = slices.Clone(labels)
	labels[i] = &dto.LabelPair{Name: &name, Value: new(labels[i].GetValue())}
	return labels
}

func isSet(conf *service.ParsedConfig, field string) bool {
	value, err := conf.FieldString(field)
	return err == nil && value != ""
}

func parseGateway(conf *service.ParsedConfig) (*push.Pusher, error) {
	address, addressErr := conf.FieldString(fieldPushURL)
	job, jobErr := conf.FieldString(fieldPushJob)
	username, usernameErr := conf.FieldString(fieldPushAuth, fieldUsername)
	password, passwordErr := conf.FieldString(fieldPushAuth, fieldPassword)
	if err := errors.Join(addressErr, jobErr, usernameErr, passwordErr); err != nil {
		return nil, err
	}
	if !strings.Contains(address, "://") {
		address = "http://" + address
	}
	target, err := url.Parse(address)
	if err != nil {
		return nil, fmt.Errorf("%s must be a URL such as http://localhost:9091", fieldPushURL)
	}
	// The client quotes the URL in its errors, so credentials must not stay in it.
	if target.User != nil && username == "" && password == "" {
		username = target.User.Username()
		password, _ = target.User.Password()
	}
	target.User = nil

	gateway := push.New(target.String(), job).Client(&http.Client{Timeout: pushTimeout})
	if username != "" || password != "" {
		gateway.BasicAuth(username, password)
	}
	if err := gateway.Error(); err != nil {
		return nil, fmt.Errorf("%s: %w", fieldPushJob, err)
	}
	return gateway, nil
}
