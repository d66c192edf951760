package command

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"
	"github.com/urfave/cli/v2"

	"github.com/rp-connect-python/rp-connect-python/internal/component"
	"github.com/rp-connect-python/rp-connect-python/internal/cpython"
	"github.com/rp-connect-python/rp-connect-python/internal/worker"
)

const (
	trialTimeout = time.Minute
	trialScript  = `
import sys
root = "msgspec" if "msgspec" in sys.modules else "json"
`
)

// Doctor is the command that tries each mode.
func Doctor() *cli.Command {
	return &cli.Command{
		Name:  "doctor",
		Usage: "Show the Python that would be used, and try each mode on it",
		Flags: []cli.Flag{&cli.StringFlag{Name: "exe", Usage: "the `PYTHON` to examine, as in a component's exe field"}},
		Action: func(c *cli.Context) error {
			return examine(c.Context, c.String("exe"), c.App.Writer)
		},
	}
}

// examine fails only if no mode works.
func examine(ctx context.Context, exe string, out io.Writer) error {
	python, err := cpython.Find(exe)
	if err != nil {
		return err
	}
	report := func(subject, finding string) { _, _ = fmt.Fprintf(out, "%-17s%s\n", subject, finding) }
	build := ""
	if python.FreeThreaded() {
		build = ", free-threaded"
	}
	report("python", fmt.Sprintf("%s (%s%s)", python.Executable, python.Version, build))
	library, missing := python.Library()
	if missing != nil {
		library = missing.Error()
	}
	report("libpython", library)

	result := errors.New("no mode works")
	for _, mode := range worker.Modes {
		switch codec, err := try(ctx, exe, mode); {
		case missing != nil && err != nil && err.Error() == missing.Error():
			report(string(mode), "does not work without libpython")
			continue
		case err != nil:
			report(string(mode), "does not work: "+err.Error())
			continue
		case codec == "msgspec" || strings.HasPrefix(string(mode), "isolated"):
			report(string(mode), "works, reading JSON with "+codec)
		default:
			report(string(mode), "works, reading JSON with json; `pip install msgspec` makes that several times faster")
		}
		result = nil
	}
	return result
}

// try sends a message through a real processor, and returns the name of its JSON library.
func try(ctx context.Context, exe string, mode worker.Mode) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, trialTimeout)
	defer cancel()
	pool, err := worker.Open(ctx, component.ForScript(trialScript, exe, mode))
	if err != nil {
		return "", err
	}
	result, err := pool.Run(ctx, service.MessageBatch{service.NewMessage(nil)})
	if err = errors.Join(err, pool.Close(ctx)); err != nil {
		return "", err
	}
	codec, ok := result.Outcomes[0].([]byte)
	if !ok {
		return "", fmt.Errorf("%v", result.Outcomes[0])
	}
	return string(codec), nil
}
