package component

import (
	"errors"
	"strings"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/rp-connect-python/rp-connect-python/internal/delivery"
	"github.com/rp-connect-python/rp-connect-python/internal/plan"
	"github.com/rp-connect-python/rp-connect-python/internal/worker"
)

// Parse returns a component's settings, and the config for its workers.
func Parse(kind Kind, conf *service.ParsedConfig, resources *service.Resources) (*Settings, *worker.Config, error) {
	value, err := conf.FieldAny()
	if err != nil {
		return nil, nil, err
	}
	fields, _ := value.(map[string]any)
	settings, problems := parseSettings(kind, fields)
	if len(problems) > 0 {
		return nil, nil, errors.New(strings.Join(problems, "; "))
	}
	args, err := parseArgs(conf)
	if err != nil {
		return nil, nil, err
	}
	where := plan.PlaceOf(resources)
	config := &worker.Config{
		Mode: settings.Mode, Exe: settings.Exe, Workers: settings.workerCount(), Timeout: settings.Timeout.Value(),
		Batch: bool(settings.Batch), MakesLiveObjects: settings.Serializer == "none", Spec: settings.spec(args),
		Name: where.String(), Host: &worker.Host{Resources: resources},
	}
	settings.Place, settings.Args = where, args
	if kind == Processor && config.Workers == 1 && where.RunsInTurn() {
		// The thread of a stream that this one replaces may be stuck.
		config.Shares = delivery.GetOrSet(resources, threadKey{where.Stream}, &worker.SharedThread{}).(*worker.SharedThread)
	}
	return settings, config, nil
}

// ForScript returns the config for one processor's worker, outside any pipeline.
func ForScript(script, exe string, mode worker.Mode) *worker.Config {
	settings, _ := parseSettings(Processor, map[string]any{"script": script})
	return &worker.Config{Mode: mode, Exe: exe, Workers: 1, Spec: settings.spec(map[string]any{}), Host: &worker.Host{}}
}

func parseArgs(conf *service.ParsedConfig) (map[string]any, error) {
	fields, err := conf.FieldAnyMap("args")
	args := map[string]any{}
	for name, field := range fields {
		if args[name], err = field.FieldAny(); err != nil {
			break
		}
	}
	return args, err
}

type threadKey struct{ stream string }
