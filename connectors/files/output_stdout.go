package files

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"os/signal"
	"sync"
	"syscall"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/rp-connect-python/rp-connect-python/internal/delivery"
)

func stdoutSpec() *service.ConfigSpec {
	return service.NewConfigSpec().Stable().Categories("Local").
		Summary("Writes messages to standard output.").
		Description("Each batch is one write. If the reader closes the pipe, as `head` does, the run ends.").
		Field(outputCodecField())
}

func init() {
	service.MustRegisterBatchOutput("stdout", stdoutSpec(),
		func(conf *service.ParsedConfig, _ *service.Resources) (service.BatchOutput, service.BatchPolicy, int, error) {
			encoder, err := newEncoder(conf)
			return stdoutOutput{encoder}, service.BatchPolicy{}, 1, err
		})
}

type stdoutOutput struct{ encoder *encoder }

func (o stdoutOutput) Connect(context.Context) error { return nil }
func (o stdoutOutput) Close(context.Context) error   { return nil }

func (o stdoutOutput) WriteBatch(_ context.Context, batch service.MessageBatch) error {
	return writeStdout(o.encoder.encode(batch), o.encoder.delimiter)
}

// stdout is shared by every output that writes there.
var stdout = struct {
	sync.Mutex
	recordWriter
}{recordWriter: recordWriter{file: os.Stdout}}

// catchSIGPIPE turns a closed pipe into an error, where Go would end the process before any `close` had run. Ignoring
// the signal would do that too, but child processes would inherit it.
var catchSIGPIPE = sync.OnceFunc(func() { signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE) })

func writeStdout(records, delimiter []byte) error {
	catchSIGPIPE()
	stdout.Lock()
	defer stdout.Unlock()
	switch err := stdout.write(records, delimiter); {
	case err == nil:
		return nil
	case errors.Is(err, syscall.EPIPE), errors.Is(err, syscall.ECONNRESET):
		return delivery.Fatal(errors.New("standard output was closed by its reader"))
	default:
		return delivery.Transient(err)
	}
}

// isStdoutPipe reports whether a file is the pipe or the socket on standard output, as /dev/stdout may be.
func isStdoutPipe(info fs.FileInfo) bool {
	if info.Mode()&(fs.ModeNamedPipe|fs.ModeSocket) == 0 {
		return false
	}
	ours, err := os.Stdout.Stat()
	return err == nil && os.SameFile(info, ours)
}
