// Package filecache replaces the engine's `file` cache, under the same name, field and layout. The engine's writes in
// place, so a crash or a concurrent reader finds part of a value, and it follows a key out of its directory.
package filecache

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"

	// The last registration of a name wins, and this import makes the engine's come first.
	_ "github.com/redpanda-data/benthos/v4/public/components/io"
)

const (
	fieldDirectory = "directory"

	temporaryPrefix = ".rp-connect-tmp-"
	// A younger temporary file may belong to another process that shares the directory.
	abandonedAfter = 10 * time.Minute
)

func init() {
	spec := service.NewConfigSpec().
		Summary("Stores each value in a file, whose path inside a directory is the key.").
		Description("A value is written to a temporary file and then moved into place, so a reader, or a run after " +
			"`kill -9`, finds the old value or the new. It is not synced to disk, so a power cut may lose it. " +
			"A key that leads out of the directory, by `..` or by a symbolic link, is an error. Nothing expires, and `ttl` is ignored.").
		Field(service.NewStringField(fieldDirectory).
			Description("The directory. It must exist, as must any that a key names inside it.").
			Example("/var/cache/orders"))
	service.MustRegisterCache("file", spec, func(conf *service.ParsedConfig, _ *service.Resources) (service.Cache, error) {
		directory, err := conf.FieldString(fieldDirectory)
		if err != nil {
			return nil, err
		}
		c := cache{filepath.Clean(directory)}
		go c.removeAbandoned()
		return c, nil
	})
}

type cache struct{ directory string }

func (c cache) Get(_ context.Context, key string) (value []byte, err error) {
	err = c.use(key, func(root *os.Root, path string) error {
		value, err = root.ReadFile(path)
		return err
	})
	if errors.Is(err, fs.ErrNotExist) {
		return nil, service.ErrKeyNotFound
	}
	return value, err
}

func (c cache) Set(_ context.Context, key string, value []byte, _ *time.Duration) error {
	return c.use(key, func(root *os.Root, path string) error {
		old, _ := root.Stat(path)
		return store(root, value, old, func(temporary string) error { return root.Rename(temporary, path) })
	})
}

func (c cache) Add(_ context.Context, key string, value []byte, _ *time.Duration) error {
	err := c.use(key, func(root *os.Root, path string) error {
		if _, err := root.Lstat(path); err == nil { // This only saves a write. The link decides a race.
			return fs.ErrExist
		}
		return store(root, value, nil, func(temporary string) error { return root.Link(temporary, path) })
	})
	if errors.Is(err, fs.ErrExist) {
		return service.ErrKeyAlreadyExists
	}
	return err
}

func (c cache) Delete(_ context.Context, key string) error {
	return c.use(key, (*os.Root).Remove)
}

func (cache) Close(context.Context) error { return nil }

// use opens the directory for each call, since it may be made or replaced while the stream runs.
func (c cache) use(key string, action func(root *os.Root, path string) error) error {
	path := filepath.Join(".", key) // A leading slash stands for the directory.
	if path == "." || !filepath.IsLocal(path) || strings.HasPrefix(path, temporaryPrefix) {
		return fmt.Errorf("a key must be the path of a file inside %s, and %.200q is not", c.directory, key)
	}
	root, err := os.OpenRoot(c.directory)
	if err != nil {
		return err
	}
	defer root.Close()
	if err := action(root, path); err != nil {
		return fmt.Errorf("in %s: %w", c.directory, err)
	}
	return nil
}

// store writes a whole temporary file, with the permissions of the old one if there is one, and then publishes it.
func store(root *os.Root, value []byte, old fs.FileInfo, publish func(temporary string) error) error {
	name := temporaryPrefix + rand.Text()
	file, err := root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
	if err != nil {
		return err
	}
	defer func() { _ = root.Remove(name) }()
	if old != nil {
		_ = file.Chmod(old.Mode().Perm()) // Some file systems have no permissions.
	}
	_, err = file.Write(value)
	if err := errors.Join(err, file.Close()); err != nil {
		return err
	}
	return publish(name)
}

// removeAbandoned deletes the temporary files of processes that were killed as they wrote.
func (c cache) removeAbandoned() {
	directory, err := os.Open(c.directory)
	if err != nil {
		return
	}
	defer directory.Close()
	for err == nil {
		var names []string
		names, err = directory.Readdirnames(1024)
		for _, name := range names {
			if !strings.HasPrefix(name, temporaryPrefix) {
				continue
			}
			path := filepath.Join(c.directory, name)
			if info, err := os.Lstat(path); err == nil && time.Since(info.ModTime()) > abandonedAfter {
				_ = os.Remove(path)
			}
		}
	}
}
