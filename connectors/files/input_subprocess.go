package files

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"sync"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/rp-connect-python/rp-connect-python/internal/delivery"
	"github.com/rp-connect-python/rp-connect-python/internal/limits"
)

// The engine's `subprocess` input takes a program that fails for one that has finished.
func init() {
	spec := service.NewConfigSpec().Beta().Categories("Utility").
		Summary("Runs a program, and reads a message from each line that it prints.").
		Description("If the program fails, the lines before that are delivered and `run` exits with 1. Its standard error is "+
			"that of this process.").
		Fields(
			service.NewStringField("name").Description("The program.").Example("zcat"),
			service.NewStringListField("args").Description("Its arguments.").Default([]any{}).Example([]string{"orders.gz"}),
			service.NewStringEnumField(fieldCodec, "lines").Description("How its output is split.").Default("lines"),
			service.NewBoolField("restart_on_exit").
				Description("Whether the program is run again each time that it ends. A failure is then only logged.").Default(false),
			countField(fieldMaxBuffer).Description("The longest line, in bytes.").Default(limits.MessageBytes).Advanced(),
		)
	service.MustRegisterBatchInput("subprocess", spec,
		func(conf *service.ParsedConfig, resources *service.Resources) (service.BatchInput, error) {
			in := &subprocessInput{log: resources.Logger()}
			var errs [4]error
			in.name, errs[0] = conf.FieldString("name")
			in.args, errs[1] = conf.FieldStringList("args")
			in.restarts, errs[2] = conf.FieldBool("restart_on_exit")
			in.maxLineBytes, errs[3] = readCount(conf, fieldMaxBuffer)
			return delivery.Adopt(in, resources, delivery.Rules{Replay: true, ReadsLines: true}), errors.Join(errs[:]...)
		})
}

type subprocessInput struct {
	log          *service.Logger
	name         string
	args         []string
	restarts     bool
	maxLineBytes int

	output *programOutput
	lines  *lineReader
}

func (in *subprocessInput) Connect(context.Context) error {
	stdout, writeEnd, err := os.Pipe()
	if err != nil {
		return err
	}
	defer writeEnd.Close()
	command := newCommand(in.name, in.args)
	command.Stdout = writeEnd
	if err := command.Start(); err != nil {
		return errors.Join(err, stdout.Close())
	}
	in.output = &programOutput{command, stdout, sync.OnceValue(command.Wait)}
	in.lines = newLineReader(in.output, "", in.maxLineBytes)
	return nil
}

func (in *subprocessInput) ReadBatch(ctx context.Context) (service.MessageBatch, service.AckFunc, error) {
	defer context.AfterFunc(ctx, in.output.interrupt)()
	line, err := in.lines.next()
	if err == nil {
		return service.MessageBatch{service.NewMessage(line)}, ignoreAck, nil
	}
	_ = in.Close(ctx) // It never fails.
	switch failure := fmt.Errorf("the output of `%s`, %w", in.name, err); {
	case ctx.Err() != nil:
		return nil, nil, ctx.Err()
	case !in.restarts && isCleanEnd(err):
		return nil, nil, service.ErrEndOfInput
	case !in.restarts:
		return nil, nil, delivery.Fatal(failure)
	case !isCleanEnd(err):
		in.log.Error(failure.Error())
	}
	return nil, nil, service.ErrNotConnected
}

func (in *subprocessInput) Close(context.Context) error {
	if in.output != nil {
		in.output.interrupt()
		_ = in.output.wait() // Its failure is known already, or was our doing.
		in.output = nil
	}
	return nil
}

// programOutput ends with the program's failure, if any, so that a line which that cut short is not a message.
type programOutput struct {
	command *exec.Cmd
	stdout  *os.File
	wait    func() error
}

func (o *programOutput) Read(buffer []byte) (int, error) {
	n, err := o.stdout.Read(buffer)
	if isCleanEnd(err) && o.wait() != nil {
		err = fmt.Errorf("the program ended with %w", o.wait())
	}
	return n, err
}

func (o *programOutput) interrupt() {
	_ = o.stdout.Close() // It may be closed already.
	killGroup(o.command.Process)
}
