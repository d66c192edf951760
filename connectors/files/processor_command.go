package files

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os/exec"

	"github.com/redpanda-data/benthos/v4/public/bloblang"
	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/rp-connect-python/rp-connect-python/internal/limits"
)

const fieldArgsMapping = "args_mapping"

// The engine's `command` processor holds an output of any size.
func init() {
	spec := service.NewConfigSpec().Categories("Integration").
		Summary("Runs a program for each message, which is its input and becomes its output.").
		Description("If the program fails, or prints more than 256 MiB, the message is flagged. Its standard error is then in "+
			"the error's text, and otherwise in the metadata `command_stderr`.").
		Fields(
			service.NewInterpolatedStringField("name").Description("The program.").Example("sort"),
			service.NewBloblangField(fieldArgsMapping).Description("A mapping that gives its arguments, as an array.").
				Optional().Example(`["-k", @column]`),
		)
	service.MustRegisterProcessor("command", spec,
		func(conf *service.ParsedConfig, _ *service.Resources) (service.Processor, error) {
			var p commandProcessor
			var errs [2]error
			p.name, errs[0] = conf.FieldInterpolatedString("name")
			if conf.Contains(fieldArgsMapping) {
				p.args, errs[1] = conf.FieldBloblang(fieldArgsMapping)
			}
			return p, errors.Join(errs[:]...)
		})
}

type commandProcessor struct {
	name *service.InterpolatedString
	args *bloblang.Executor // Nil for no arguments.
}

func (p commandProcessor) Process(ctx context.Context, message *service.Message) (service.MessageBatch, error) {
	name, err := p.name.TryString(message)
	if err != nil {
		return nil, fmt.Errorf("`name` could not be interpolated: %w", err)
	}
	args, err := p.argsFor(message)
	if err != nil {
		return nil, fmt.Errorf("`%s` failed: %w", fieldArgsMapping, err)
	}
	content, _ := message.AsBytes() // It never fails.
	stdout, stderr, err := capture(ctx, newCommand(name, args), content)
	if limits.IsRefusal(err) {
		return nil, err
	} else if err != nil {
		return nil, fmt.Errorf("execution error: %w: %s", err, stderr)
	}
	if message.SetBytes(stdout); len(stderr) > 0 {
		message.MetaSet("command_stderr", string(stderr))
	}
	return service.MessageBatch{message}, nil
}

func (p commandProcessor) argsFor(message *service.Message) (args []string, err error) {
	if p.args == nil {
		return nil, nil
	}
	var value any
	result, err := message.BloblangQuery(p.args)
	if err == nil && result != nil {
		value, err = result.AsStructured()
	}
	if texts, areTexts := value.([]string); areTexts || err != nil {
		return texts, err
	}
	items, isArray := value.([]any)
	if !isArray {
		return nil, fmt.Errorf("wanted an array, got %T", value)
	}
	for _, item := range items {
		args = append(args, bloblang.ValueToString(item))
	}
	return args, nil
}

func (commandProcessor) Close(context.Context) error { return nil }

// capture runs a command to its end, or until it has printed more than a message may hold.
func capture(ctx context.Context, command *exec.Cmd, stdin []byte) (stdout, stderr []byte, err error) {
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	out, complaints := &limitedOutput{refuse: stop}, &limitedOutput{refuse: stop}
	command.Stdin, command.Stdout, command.Stderr = bytes.NewReader(stdin), out, complaints
	if err := command.Start(); err != nil {
		return nil, nil, err
	}
	defer context.AfterFunc(ctx, func() { killGroup(command.Process) })()
	if err = command.Wait(); ctx.Err() != nil {
		return nil, nil, context.Cause(ctx)
	}
	return bytes.Join(out.parts, nil), bytes.Join(complaints.parts, nil), err
}

var errLargeOutput = limits.TooLarge("the command's output")

// limitedOutput keeps its bytes in parts, since growing one slice takes several times its size.
type limitedOutput struct {
	parts  [][]byte
	size   int
	refuse func(error)
}

func (o *limitedOutput) Write(part []byte) (int, error) {
	if o.size += len(part); o.size > limits.MessageBytes {
		o.refuse(errLargeOutput)
		return 0, errLargeOutput
	}
	o.parts = append(o.parts, bytes.Clone(part))
	return len(part), nil
}
