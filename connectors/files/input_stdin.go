package files

import (
	"context"
	"fmt"
	"os"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/redpanda-data/benthos/v4/public/service"
	"gopkg.in/yaml.v3"
)

func stdinSpec() *service.ConfigSpec {
	return service.NewConfigSpec().Stable().Categories("Local").
		Summary("Reads messages from standard input.").
		Description("After a read error, the earlier messages are delivered and `run` exits with 1.").
		Fields(scannerFields()...).
		Field(replayField())
}

func init() {
	service.MustRegisterBatchInput("stdin", stdinSpec(),
		func(conf *service.ParsedConfig, resources *service.Resources) (service.BatchInput, error) {
			input, err := newStdinInput(conf, &processStdin)
			if err != nil {
				return nil, err
			}
			return adopt(input, conf, resources, input.drain)
		})
}

// sharedStdin lets the scanner of standard input outlive an input. After a reload, the next input with the same scanner
// goes on with the lines, the half line or the CSV header that the scanner holds. One with another gets the half line.
type sharedStdin struct {
	file *os.File

	mutex    sync.Mutex
	settings string
	source   *pipeSource
	readers  []*stdinInput // Those that were given source.
}

var processStdin = sharedStdin{file: os.Stdin}

func (s *sharedStdin) sourceFor(input *stdinInput, settings string, open opener) *pipeSource {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.readers = slices.DeleteFunc(s.readers, func(reader *stdinInput) bool { return reader.isClosed.Load() })
	if s.source == nil || s.settings != settings {
		var unread []byte
		if s.source != nil && len(s.readers) == 0 { // Otherwise another input still uses it.
			unread = s.source.remainder()
		}
		s.settings, s.source, s.readers = settings, newPipeSource(s.file, "", open, unread...), nil
	}
	s.readers = append(s.readers, input)
	return s.source
}

type stdinInput struct {
	source   *pipeSource
	intake   context.Context
	drain    context.CancelFunc
	isClosed atomic.Bool
}

func newStdinInput(conf *service.ParsedConfig, stdin *sharedStdin) (*stdinInput, error) {
	open, err := readScanner(conf)
	if err != nil {
		return nil, err
	}
	settings, err := scannerSettings(conf)
	if err != nil {
		return nil, err
	}
	input := new(stdinInput)
	input.intake, input.drain = context.WithCancel(context.Background())
	input.source = stdin.sourceFor(input, settings, open)
	return input, nil
}

// scannerSettings returns a text that is equal for configs with equal scanners, however their YAML is laid out.
func scannerSettings(conf *service.ParsedConfig) (string, error) {
	var settings []any
	for _, field := range []string{fieldScanner, fieldCodec, fieldMaxBuffer} {
		value, _ := conf.FieldAny(field) // Nil if it is absent.
		if node, ok := value.(*yaml.Node); ok {
			value = nil
			if err := node.Decode(&value); err != nil {
				return "", err
			}
		}
		settings = append(settings, value)
	}
	return fmt.Sprint(settings), nil
}

func (in *stdinInput) Connect(context.Context) error { return nil }

func (in *stdinInput) ReadBatch(ctx context.Context) (service.MessageBatch, service.AckFunc, error) {
	batch, err := in.source.next(ctx, in.intake)
	if err != nil {
		return nil, nil, inputError(err)
	}
	return batch, ignoreAck, nil
}

func (in *stdinInput) Close(context.Context) error {
	in.drain()
	in.isClosed.Store(true)
	return nil
}
