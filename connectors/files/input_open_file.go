package files

import (
	"context"
	"io/fs"
	"os"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"
)

// inputFile is one file of an input, from its opening until the last of its messages is acknowledged.
type inputFile struct {
	resources *service.Resources
	path      string
	handle    fs.File
	source    source
	metadata  [3]metadatum
	ack       service.AckFunc

	pending atomic.Int64 // The batches that are not yet acknowledged, plus one until the file is closed.
	isKept  atomic.Bool
	atEnd   fs.FileInfo // The file as it was when the reading ended.
}

type metadatum struct {
	key   string
	value any
}

// keptOpen keeps a scanner from closing a file. Some do that early, and `decompress` never does.
type keptOpen struct{ fs.File }

func (keptOpen) Close() error { return nil }

func openInputFile(resources *service.Resources, path string, open opener) (*inputFile, error) {
	// Without O_NONBLOCK, opening a named pipe waits for its writer, and nothing can end that wait.
	handle, err := resources.FS().OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, cannotRead(path, err)
	}
	info, err := handle.Stat()
	if err != nil {
		_ = handle.Close()
		return nil, cannotRead(path, err)
	}
	modified := info.ModTime().UTC()
	f := &inputFile{resources: resources, path: path, handle: handle, metadata: [...]metadatum{
		{"path", path}, {"mod_time_unix", modified.Unix()}, {"mod_time", modified.Format(time.RFC3339)},
	}}
	if pipe, ok := handle.(*os.File); ok && !info.Mode().IsRegular() {
		f.source = newPipeSource(pipe, path, open)
	} else {
		f.source = &scanSource{open: open, content: keptOpen{handle}, path: path}
	}
	f.pending.Store(1)
	f.ack = func(_ context.Context, err error) error {
		f.release(err == nil)
		return nil
	}
	return f, nil
}

// track adds the file's metadata to a batch, and returns the function that acknowledges it.
func (f *inputFile) track(batch service.MessageBatch) service.AckFunc {
	for _, message := range batch {
		for _, each := range f.metadata {
			message.MetaSetMut(each.key, each.value)
		}
	}
	f.pending.Add(1)
	return f.ack
}

// close ends the reading. With mayDelete, the file is deleted once all its batches are delivered.
func (f *inputFile) close(mayDelete bool) {
	if mayDelete {
		f.atEnd, _ = f.handle.Stat() // If it fails, the file counts as changed.
	}
	f.source.close()
	_ = f.handle.Close() // Nothing was written, so nothing can be lost.
	f.release(mayDelete)
}

func (f *inputFile) release(mayDelete bool) {
	if !mayDelete {
		f.isKept.Store(true)
	}
	if f.pending.Add(-1) == 0 && !f.isKept.Load() {
		f.delete()
	}
}

func (f *inputFile) delete() {
	filesystem, log := f.resources.FS(), f.resources.Logger()
	now, err := filesystem.Stat(f.path)
	if err == nil && (f.atEnd == nil || !now.ModTime().Equal(f.atEnd.ModTime()) || now.Size() != f.atEnd.Size()) {
		log.Warnf("%s is not deleted, because it changed after it was read", f.path)
	} else if err := filesystem.Remove(f.path); err != nil {
		log.Errorf("A file that was read could not be deleted: %v", err)
	}
}
