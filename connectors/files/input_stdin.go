package files

import (
	"context"
	"fmt"
	"os"
	"sync"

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
// goes on with the lines, the half line or the CSV header that the scanner holds.
type sharedStdin struct {
	file *os.File

	mutex    sync.Mutex
	settings string
	source   *pipeSource
}

var processStdin = sharedStdin{file: os.Stdin}

func (s *sharedStdin) sourceFor(settings string, open opener) *pipeSource {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if s.source == nil || s.settings != settings {
		s.settings, s.source = settings, newPipeSource(s.file, "", open) // Another input may still use the old one.
	}
	return s.source
}

type stdinInput struct {
	source *pipeSource
	intake context.Context
	drain  context.CancelFunc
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
	input := &stdinInput{source: stdin.sourceFor(settings, open)}
	input.intake, input.drain = context.WithCancel(context.Background())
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
	return nil
}
