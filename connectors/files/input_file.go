package files

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync"

	"github.com/redpanda-data/benthos/v4/public/service"
)

const (
	fieldPaths          = "paths"
	fieldDeleteOnFinish = "delete_on_finish"

	fileRules = "The files are read in turn. A path that does not exist, or a pattern that matches no file, makes `run` " +
		"exit with 1 before any message. After a read error, the earlier messages are delivered and `run` exits with 1.\n\n" +
		"Each message has the metadata `path`, `mod_time` (RFC 3339) and `mod_time_unix`."
)

func pathsField() *service.ConfigField {
	return service.NewStringListField(fieldPaths).
		Description("The files to read. A path may be a pattern, in which `**` stands for any depth of folders.").
		Example([]string{"inbox/*"})
}

func deleteField() *service.ConfigField {
	return service.NewBoolField(fieldDeleteOnFinish).
		Description("Whether a file is deleted once it has been read to its end and all its messages are delivered. " +
			"A pattern that matches no file is then only a warning.").
		Default(false).Example(true).Advanced()
}

func fileInputSpec() *service.ConfigSpec {
	return service.NewConfigSpec().Stable().Categories("Local").
		Summary("Reads messages from files.").
		Description(fileRules).
		Field(pathsField()).
		Fields(scannerFields()...).
		Fields(deleteField(), replayField())
}

func init() {
	service.MustRegisterBatchInput("file", fileInputSpec(),
		func(conf *service.ParsedConfig, resources *service.Resources) (service.BatchInput, error) {
			open, err := readScanner(conf)
			if err != nil {
				return nil, err
			}
			return adoptFileInput(conf, resources, open, 1)
		})
}

// fileInput is the `file` or the `csv` input.
type fileInput struct {
	resources *service.Resources
	patterns  []string
	open      opener
	deletes   bool
	minBatch  int // A batch is gathered until it has this many messages, or its file ends.
	intake    context.Context
	drain     context.CancelFunc

	mutex    sync.Mutex // Close may come during a read.
	isListed bool
	paths    []string // Those that are not yet open.
	file     *inputFile
	gathered service.MessageBatch
	fileErr  error // What ended the open file.
	err      error // What ended the input.
}

func adoptFileInput(conf *service.ParsedConfig, resources *service.Resources, open opener, minBatch int) (service.BatchInput, error) {
	input, err := newFileInput(conf, resources, open, minBatch)
	if err != nil {
		return nil, err
	}
	if listFiles(resources.FS(), input.patterns).hasPipe {
		return adopt(input, conf, resources, input.drain)
	}
	return adopt(input, conf, resources, nil)
}

func newFileInput(conf *service.ParsedConfig, resources *service.Resources, open opener, minBatch int) (*fileInput, error) {
	input := &fileInput{resources: resources, open: open, minBatch: minBatch}
	input.intake, input.drain = context.WithCancel(context.Background())
	var errs [2]error
	input.patterns, errs[0] = conf.FieldStringList(fieldPaths)
	input.deletes, errs[1] = conf.FieldBool(fieldDeleteOnFinish)
	return input, errors.Join(errs[:]...)
}

func (in *fileInput) Connect(context.Context) error { return nil }

func (in *fileInput) ReadBatch(ctx context.Context) (service.MessageBatch, service.AckFunc, error) {
	in.mutex.Lock()
	defer in.mutex.Unlock()
	for in.err == nil {
		if in.file == nil {
			in.err = in.openNext()
			continue
		}
		if err := in.gather(ctx); err != nil {
			return nil, nil, err
		}
		if batch := in.gathered; len(batch) > 0 {
			in.gathered = nil
			return batch, in.file.track(batch), nil
		}
		in.closeFile()
	}
	return nil, nil, inputError(in.err)
}

// gather reads from the open file until there is a batch or the file ends. It fails only if ctx ends.
func (in *fileInput) gather(ctx context.Context) error {
	for in.fileErr == nil && len(in.gathered) < in.minBatch {
		batch, err := in.file.source.next(ctx, in.intake)
		switch {
		case isContextError(err):
			return err
		case err != nil:
			in.fileErr = err
		case in.gathered == nil:
			in.gathered = batch
		default:
			in.gathered = append(in.gathered, batch...)
		}
	}
	return nil
}

func (in *fileInput) openNext() (err error) {
	if !in.isListed {
		in.isListed = true
		if in.paths, err = in.list(); err != nil {
			return err
		}
	}
	if len(in.paths) == 0 || in.intake.Err() != nil {
		return io.EOF
	}
	in.file, err = openInputFile(in.resources, in.paths[0], in.open)
	in.paths = in.paths[1:]
	return err
}

// list is left to the first read, so that a missing file is a read error like any other.
func (in *fileInput) list() ([]string, error) {
	if len(in.patterns) == 0 {
		return nil, errors.New("`" + fieldPaths + "` names no file")
	}
	list := listFiles(in.resources.FS(), in.patterns)
	for _, pattern := range list.unmatched {
		unmatched := fmt.Errorf("no file matches %q", pattern)
		if in.deletes { // An input that deletes what it reads leaves an empty folder in the normal course.
			in.resources.Logger().Warn(unmatched.Error())
		} else {
			list.err = errors.Join(list.err, unmatched)
		}
	}
	return list.paths, list.err
}

func (in *fileInput) closeFile() {
	isWhole := isCleanEnd(in.fileErr)
	if !isWhole {
		in.err = in.fileErr
	}
	in.file.close(isWhole && in.deletes)
	in.file, in.fileErr = nil, nil
}

func (in *fileInput) Close(context.Context) error {
	in.drain() // This ends a read that holds the mutex.
	in.mutex.Lock()
	defer in.mutex.Unlock()
	if in.file != nil {
		in.file.close(false)
	}
	in.file, in.err = nil, errDrained
	return nil
}
