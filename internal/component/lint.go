package component

import (
	"context"
	"strings"
	"time"

	"github.com/redpanda-data/benthos/v4/public/bloblang"

	"github.com/rp-connect-python/rp-connect-python/internal/cpython"
	"github.com/rp-connect-python/rp-connect-python/internal/launch"
	"github.com/rp-connect-python/rp-connect-python/internal/worker"
)

// A lint rule is Bloblang, so ours calls back into Go through this function.
const (
	lintFunction = "lint_python_component"
	lintTimeout  = time.Minute
)

func init() {
	spec := bloblang.NewPluginSpec().Category("Plugin").
		Description("Returns what is wrong with the fields of a `python` component. It is the component's lint rule.").
		Param(bloblang.NewStringParam("kind")).Param(bloblang.NewAnyParam("fields"))
	err := bloblang.RegisterFunctionV2(lintFunction, spec, func(params *bloblang.ParsedParams) (bloblang.Function, error) {
		return func() (any, error) {
			kind, _ := params.GetString("kind")
			value, _ := params.Get("fields")
			fields, _ := value.(map[string]any)
			return lint(Kind(kind), fields), nil
		}, nil
	})
	if err != nil {
		panic(err)
	}
}

func lint(kind Kind, fields map[string]any) []any {
	settings, problems := parseSettings(kind, fields)
	if len(problems) == 0 && !launch.WillCompileAtOnce() {
		if err := lintCode(settings); err != nil {
			problems = append(problems, err.Error())
		}
	}
	lints := make([]any, len(problems))
	for i, problem := range problems {
		lints[i] = problem
	}
	return lints
}

func lintCode(settings *Settings) error {
	if settings.Script == nil && settings.Init+settings.Connect+settings.Close == "" && !strings.Contains(settings.Function, ".py:") {
		return nil
	}
	python, err := cpython.Find(settings.Exe)
	if err != nil { // The config may be meant for another machine.
		if python, err = cpython.Find(""); err != nil {
			return err
		}
	}
	ctx, cancel := context.WithTimeout(context.Background(), lintTimeout)
	defer cancel()
	return worker.Lint(ctx, python, settings.spec(map[string]any{}))
}
