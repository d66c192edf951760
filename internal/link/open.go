package link

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"regexp"
	"strings"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/rp-connect-python/rp-connect-python/internal/launch"
	"github.com/rp-connect-python/rp-connect-python/internal/secrets"
)

// options is what Python asks for when it opens a component.
type options struct {
	Kind           string                     `json:"kind"`
	Config         json.RawMessage            `json:"config"`
	Resources      map[string]json.RawMessage `json:"resources"`
	File           string                     `json:"file"` // a config file, in place of Config and Resources
	AllMetadata    bool                       `json:"all_metadata"`
	MetadataKeys   []string                   `json:"metadata_keys"`
	ConnectTimeout float64                    `json:"connect_timeout"`
	Debug          bool                       `json:"debug"`
}

// The kinds of component, each a field of the holder.
const (
	kindInput      = "input"
	kindProcessors = "processors"
	kindOutput     = "output"
)

// The engine hands out components that their caller owns only through a plugin's parsed config. The
// holder is that plugin: a cache resource which does nothing but keep its config.
const (
	holderName  = "link"
	holderLabel = "link_component"
)

// holderPath is where the engine places a component in its errors, which means nothing to a user.
var holderPath = regexp.MustCompile(`failed to init \w+ <no label> path root\.cache_resources\.` + holderName + `\S*: `)

type (
	holder    struct{ service.Cache }
	holderKey struct{}
)

func (holder) Close(context.Context) error { return nil }

func registerHolder() error {
	spec := service.NewConfigSpec().Fields(
		service.NewInputField(kindInput).Optional(),
		service.NewProcessorListField(kindProcessors).Optional(),
		service.NewOutputField(kindOutput).Optional(),
	)
	return service.RegisterCache(holderName, spec, func(conf *service.ParsedConfig, res *service.Resources) (service.Cache, error) {
		res.SetGeneric(holderKey{}, conf)
		return holder{}, nil
	})
}

// build lints the config and starts its resources. It returns the holder's config, and what stops them.
func build(opts *options, logger *slog.Logger) (*service.ParsedConfig, func(context.Context) error, error) {
	if opts.File != "" {
		if err := loadPipeline(opts); err != nil {
			return nil, nil, err
		}
	}
	secrets.AddConfig([]byte(literal([]any{opts.Config, opts.Resources}))) // Before a lint can quote one.
	launch.Begin(nil, true)                                                // All is built at once, so the lint need not start a Python to compile it first.
	builder := service.NewResourceBuilder()
	builder.SetLogger(logger)
	if err := builder.AddYAML(literal(opts.Resources)); err != nil {
		return nil, nil, withoutPositions(err)
	}
	held := map[string]any{"label": holderLabel, holderName: map[string]any{opts.Kind: opts.Config}}
	if err := builder.AddCacheYAML(literal(held)); err != nil {
		return nil, nil, withoutPositions(err)
	}
	resources, stop, err := builder.Build()
	if err != nil {
		return nil, nil, err
	}
	// Resources are built on first use.
	if err := resources.AccessCache(context.Background(), holderLabel, func(service.Cache) {}); err != nil {
		return nil, nil, err
	}
	conf, _ := resources.GetGeneric(holderKey{})
	return conf.(*service.ParsedConfig), stop, nil
}

// literal writes decoded JSON as YAML that the engine reads back unchanged. It would substitute `${...}`
// even in a password, and its parser refuses surrogate pairs and raw control characters.
func literal(config any) string {
	text, _ := json.Marshal(config) // It came from JSON.
	var out strings.Builder
	for _, r := range string(text) {
		if r == '$' || r > '~' {
			fmt.Fprintf(&out, `\U%08x`, r)
		} else {
			out.WriteRune(r)
		}
	}
	return out.String()
}

// withoutPositions drops a lint's lines and columns, which are those of text that the user never saw.
func withoutPositions(err error) error {
	var lints service.LintError
	if !errors.As(err, &lints) {
		return err
	}
	problems := make([]string, len(lints))
	for i, lint := range lints {
		problems[i] = lint.What
	}
	return errors.New(strings.Join(problems, "; "))
}

func seconds(n float64) time.Duration {
	return time.Duration(n * float64(time.Second))
}
