package files

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"sync"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/rp-connect-python/rp-connect-python/internal/delivery"
	"github.com/rp-connect-python/rp-connect-python/internal/enginefix"
	"github.com/rp-connect-python/rp-connect-python/internal/lifecycle"
	"github.com/rp-connect-python/rp-connect-python/internal/plan"
)

// The engine's `subprocess` output neither waits for its program, nor minds how that ends.
func init() {
	spec := enginefix.SpecOf("outputs", "subprocess").
		Description("Each message is written as a line. If the program fails, or leaves lines unread, `run` exits with 1. " +
			"One that exits with 0 is started again for the next message. Its standard error is that of this process.")
	service.MustRegisterBatchOutput("subprocess", spec,
		func(conf *service.ParsedConfig, resources *service.Resources) (service.BatchOutput, service.BatchPolicy, int, error) {
			name, nameErr := conf.FieldString("name")
			args, argsErr := conf.FieldStringList("args")
			out := &subprocessOutput{resources: resources, name: name, args: args}
			out.part = lifecycle.Register(out.finish)
			return out, service.BatchPolicy{}, 1, errors.Join(nameErr, argsErr)
		})
}

type subprocessOutput struct {
	resources *service.Resources
	name      string
	args      []string
	part      *lifecycle.Part

	mutex   sync.Mutex
	program *program
}

// program is one run of the command.
type program struct {
	process *os.Process
	stdin   *os.File
	ended   chan struct{}
	failure error // Read it only once ended is closed.
}

func (out *subprocessOutput) Connect(context.Context) error {
	unread, stdin, err := os.Pipe()
	if err != nil {
		return err
	}
	command := newCommand(out.name, out.args)
	command.Stdin = unread
	if err := command.Start(); err != nil {
		return errors.Join(err, unread.Close(), stdin.Close())
	}
	started := &program{process: command.Process, stdin: stdin, ended: make(chan struct{})}
	go out.await(command, started, unread)
	out.mutex.Lock()
	defer out.mutex.Unlock()
	out.program = started
	return nil
}

// await keeps the program's end of the pipe open, so that it can count what the program did not read.
func (out *subprocessOutput) await(command *exec.Cmd, p *program, unread *os.File) {
	defer close(p.ended)
	defer unread.Close()
	err := command.Wait()
	_ = p.stdin.Close() // This ends a write that is blocked. It may be closed already.
	if count, _ := io.Copy(io.Discard, unread); err == nil && count > 0 {
		err = fmt.Errorf("%d bytes of its input unread", count)
	}
	if err != nil {
		p.failure = fmt.Errorf("`%s` ended with %w, so messages that it was sent may be lost", out.name, err)
		reportLoss(out.resources, p.failure)
	}
}

func (out *subprocessOutput) current() *program {
	out.mutex.Lock()
	defer out.mutex.Unlock()
	return out.program
}

func (out *subprocessOutput) WriteBatch(ctx context.Context, batch service.MessageBatch) error {
	var lines []byte
	for _, message := range batch {
		content, _ := message.AsBytes() // It never fails.
		lines = append(append(lines, content...), '\n')
	}
	p := out.current()
	defer context.AfterFunc(ctx, p.kill)()
	if _, err := p.stdin.Write(lines); err == nil {
		return nil
	}
	if <-p.ended; p.failure != nil {
		return delivery.Fatal(p.failure)
	}
	return service.ErrNotConnected
}

func (p *program) kill() { killGroup(p.process) }

func (out *subprocessOutput) finish(ctx context.Context) {
	if p := out.current(); p != nil {
		_ = p.stdin.Close() // It is closed already if the program has ended.
		defer context.AfterFunc(ctx, p.kill)()
		if <-p.ended; p.failure != nil && ctx.Err() != nil {
			reportLoss(out.resources, fmt.Errorf("`%s` did not end within `shutdown_timeout` of the end of its input", out.name))
		}
	}
}

func (out *subprocessOutput) Close(context.Context) error {
	out.part.Close()
	return nil
}

// reportLoss is for an output that learns of a failure only after its messages are acknowledged.
func reportLoss(resources *service.Resources, err error) {
	resources.Logger().Error(err.Error())
	lifecycle.Fail(plan.PlaceOf(resources).String() + ": " + err.Error())
}
