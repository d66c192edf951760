package link

import (
	"context"
	"encoding/json"
	"fmt"
	"os"

	"github.com/redpanda-data/benthos/v4/public/service"
	"gopkg.in/yaml.v3"

	"github.com/rp-connect-python/rp-connect-python/internal/launch"
	"github.com/rp-connect-python/rp-connect-python/internal/secrets"
)

// loadPipeline fills in opts from its file: the pipeline's processors, and the resources. The file is read as `run`
// reads it, variables included, and users' modules are then found beside it. Its input and output are never started.
func loadPipeline(opts *options) error {
	text, err := os.ReadFile(opts.File)
	if err != nil {
		return err
	}
	launch.Begin([]string{opts.File}, false)
	if err := secrets.AddTemplate(text, os.Getenv); err != nil {
		return fmt.Errorf("%s: %w", opts.File, err)
	}
	builder := service.NewStreamBuilder()
	builder.SetSchema(launch.Schema(""))
	builder.SetEnvVarLookupFunc(func(name string) (string, bool) { return launch.LookupVariable(context.Background(), name) })
	if err := builder.SetYAML(string(text)); err != nil {
		return fmt.Errorf("%s: %w", opts.File, err)
	}
	resolved, err := builder.AsYAML()
	if err != nil {
		return err
	}

	var config struct {
		Pipeline struct{ Processors []any }
		Rest     map[string]any `yaml:",inline"`
	}
	if err := yaml.Unmarshal([]byte(resolved), &config); err != nil {
		return err
	}
	opts.Resources = map[string]json.RawMessage{}
	for _, name := range []string{"cache_resources", "processor_resources", "rate_limit_resources"} {
		if resources, found := config.Rest[name]; found {
			if opts.Resources[name], err = json.Marshal(resources); err != nil {
				return fmt.Errorf("%s: %s: %w", opts.File, name, err)
			}
		}
	}
	opts.Config, err = json.Marshal(append([]any{}, config.Pipeline.Processors...))
	return err
}
