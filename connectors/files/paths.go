package files

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"github.com/redpanda-data/benthos/v4/public/service"
)

// listing is what the `paths` of an input name.
type listing struct {
	paths     []string // In the order of the config, and by name within a pattern. None is listed twice.
	unmatched []string // The patterns that match no file.
	hasPipe   bool     // Some path is not a regular file.
	err       error    // For every path that cannot be read.
}

func listFiles(filesystem *service.FS, patterns []string) (list listing) {
	isListed := map[string]bool{}
	for _, pattern := range patterns {
		matches, err := service.Globs(filesystem, pattern) // A path that is no pattern matches itself, even if absent.
		if err != nil {
			list.err = errors.Join(list.err, cannotRead(pattern, err))
			continue
		}
		slices.Sort(matches)
		isMatched := false
		for _, path := range matches {
			info, err := filesystem.Stat(path)
			if err == nil && info.IsDir() {
				if path != pattern {
					continue // `inbox/*` means the files there.
				}
				err = fmt.Errorf("it is a directory; for the files in it, give a pattern such as %q", path+"/*")
			}
			isMatched = true
			if err != nil {
				list.err = errors.Join(list.err, cannotRead(path, err))
			} else if !isListed[path] {
				isListed[path] = true
				list.paths = append(list.paths, path)
				list.hasPipe = list.hasPipe || !info.Mode().IsRegular()
			}
		}
		if !isMatched {
			list.unmatched = append(list.unmatched, pattern)
		}
	}
	return list
}

func cannotRead(path string, err error) error {
	if withPath, ok := errors.AsType[*fs.PathError](err); ok && withPath.Path == path {
		err = withPath.Err
	}
	return fmt.Errorf("cannot read %s: %w", path, err)
}
