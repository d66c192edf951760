package component

import (
	"errors"
	"slices"
	"strings"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/rp-connect-python/rp-connect-python/internal/launch"
	"github.com/rp-connect-python/rp-connect-python/internal/private"
	"github.com/rp-connect-python/rp-connect-python/internal/worker"
)

// Parse returns a component's settings, and the config for its workers.
func Parse(kind Kind, conf *service.ParsedConfig, resources *service.Resources) (*Settings, *worker.Config, error) {
	if kind == Output {
		launch.TakeStdout() // The lint may be turned off.
	}
	launch.ReleaseLog() // `init` may take long.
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
	where := placeOf(resources)
	config := &worker.Config{
		Mode: settings.Mode, Exe: settings.Exe, Workers: settings.workerCount(), Timeout: settings.Timeout.Value(),
		Batch: bool(settings.Batch), MakesLiveObjects: settings.Serializer == "none", Spec: settings.spec(args),
		Name: where.String(), Host: &worker.Host{Resources: resources},
	}
	settings.Path, settings.Stream, settings.Args = where.path, where.stream, args
	if kind == Processor && config.Workers == 1 && where.runsInTurn() {
		shared, _ := resources.GetOrSetGeneric(threadKey{where.stream}, &worker.SharedThread{})
		config.Shares = shared.(*worker.SharedThread)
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

// place is where a component stands in the config.
type place struct {
	stream string
	path   []string
}

// placeOf is empty if the engine keeps it hidden. Then no thread is shared, which is slower but as right.
func placeOf(resources *service.Resources) place {
	stream, path := private.Place(resources)
	return place{stream, path}
}

// runsInTurn reports whether a message meets this processor and the stream's others one after another.
func (p place) runsInTurn() bool {
	return len(p.path) > 0 && p.path[0] == "pipeline" && !slices.Contains(p.path, "workflow")
}

func (p place) String() string {
	return strings.TrimSpace(p.stream + " " + strings.Join(p.path, "."))
}
