package files

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"syscall"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/rp-connect-python/rp-connect-python/internal/delivery"
)

const fieldPath = "path"

// pathFaults are the errors of opening a file that its path is to blame for.
var pathFaults = []error{
	syscall.EACCES, syscall.EEXIST, syscall.EILSEQ, syscall.EINVAL, syscall.EISDIR, syscall.ELOOP,
	syscall.ENAMETOOLONG, syscall.ENOENT, syscall.ENOTDIR, syscall.EPERM,
}

func fileOutputSpec() *service.ConfigSpec {
	return service.NewConfigSpec().Stable().Categories("Local").
		Summary("Appends messages to files.").
		Description("The messages of a batch that go to one file are one write. A write that fails part-way is taken back, "+
			"and a message never joins a line that the file already had.").
		Fields(
			service.NewInterpolatedStringField(fieldPath).
				Description("The file to write to. It is made if it does not exist, and so are its folders.").
				Example("out/${! this.country }.jsonl"),
			outputCodecField(),
		)
}

func init() {
	service.MustRegisterBatchOutput("file", fileOutputSpec(),
		func(conf *service.ParsedConfig, resources *service.Resources) (service.BatchOutput, service.BatchPolicy, int, error) {
			output, err := newFileOutput(conf, resources)
			return output, service.BatchPolicy{}, 1, err
		})
}

// fileOutput has one file open at a time. The engine makes one call at a time, Close included.
type fileOutput struct {
	resources *service.Resources
	path      *service.InterpolatedString
	encoder   *encoder

	openPath string
	writer   *recordWriter // Nil if no file is open.
}

func newFileOutput(conf *service.ParsedConfig, resources *service.Resources) (*fileOutput, error) {
	output := &fileOutput{resources: resources}
	var errs [2]error
	output.path, errs[0] = conf.FieldInterpolatedString(fieldPath)
	output.encoder, errs[1] = newEncoder(conf)
	return output, errors.Join(errs[:]...)
}

func (o *fileOutput) Connect(context.Context) error { return nil }

func (o *fileOutput) WriteBatch(_ context.Context, batch service.MessageBatch) error {
	if path, isStatic := o.path.Static(); isStatic {
		return o.write(path, batch)
	}

	var failures *service.BatchError
	fail := func(err error, indexes ...int) {
		if failures == nil {
			failures = service.NewBatchError(batch, err)
		}
		for _, i := range indexes {
			failures = failures.Failed(i, err)
		}
	}
	var paths []string
	indexes := map[string][]int{}
	for i, message := range batch {
		path, err := o.path.TryString(message)
		if err != nil {
			fail(fmt.Errorf("`%s` could not be interpolated: %w", fieldPath, err), i)
			continue
		}
		if path = filepath.Clean(path); indexes[path] == nil {
			paths = append(paths, path)
		}
		indexes[path] = append(indexes[path], i)
	}
	for _, path := range paths {
		group := make(service.MessageBatch, len(indexes[path]))
		for i, index := range indexes[path] {
			group[i] = batch[index]
		}
		if err := o.write(path, group); err != nil {
			fail(err, indexes[path]...)
		}
	}
	if failures == nil {
		return nil
	}
	return failures
}

// write writes messages to one file.
func (o *fileOutput) write(path string, batch service.MessageBatch) error {
	if o.writer == nil || o.openPath != path {
		if err := o.closeFile(); err != nil {
			return delivery.Transient(err)
		}
		// Opening the pipe again would make this process one of its readers, so it would never see it close.
		if info, err := o.resources.FS().Stat(path); err == nil && isStdoutPipe(info) {
			return writeStdout(o.encoder.encode(batch), o.encoder.delimiter)
		}
		if err := o.openFile(path); err != nil {
			return o.blame(err)
		}
	}
	if o.encoder.replaces && isRegularFile(o.writer.file) {
		batch = batch[len(batch)-1:] // It would replace the others.
	}
	err := o.writer.write(o.encoder.encode(batch), o.encoder.delimiter)
	if o.encoder.replaces {
		err = errors.Join(err, o.closeFile())
	}
	if err != nil {
		return delivery.Transient(err)
	}
	return nil
}

// blame marks a failure to open a file as transient, unless the path that a message chose is at fault.
func (o *fileOutput) blame(err error) error {
	_, isStatic := o.path.Static()
	if !isStatic && slices.ContainsFunc(pathFaults, func(fault error) bool { return errors.Is(err, fault) }) {
		return err
	}
	return delivery.Transient(err)
}

func (o *fileOutput) openFile(path string) error {
	filesystem, cleanPath := o.resources.FS(), filepath.Clean(path)
	if err := filesystem.MkdirAll(filepath.Dir(cleanPath), 0o777); err != nil {
		return err
	}
	mode := os.O_APPEND
	if o.encoder.replaces {
		mode = os.O_TRUNC
	}
	file, err := filesystem.OpenFile(cleanPath, os.O_CREATE|os.O_RDWR|mode, 0o666)
	if err != nil {
		return err
	}
	writer, isWritable := file.(io.WriteCloser)
	if !isWritable {
		err = fmt.Errorf("the file system cannot write to %s", path)
	} else if onDisk, ok := file.(*os.File); ok {
		err = finishLastRecord(onDisk, o.encoder.delimiter, o.resources.Logger())
	}
	if err != nil {
		return errors.Join(err, file.Close())
	}
	o.openPath, o.writer = path, &recordWriter{file: writer}
	return nil
}

func (o *fileOutput) closeFile() error {
	if o.writer == nil {
		return nil
	}
	file := o.writer.file
	if onDisk, ok := file.(*os.File); ok && len(o.encoder.delimiter) > 0 && isRegularFile(onDisk) && !o.writer.isMidRecord {
		unmarkInUse(onDisk)
	}
	o.writer = nil
	return file.Close()
}

func (o *fileOutput) Close(context.Context) error { return o.closeFile() }
