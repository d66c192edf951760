// Package python holds the source of rp_connect, so that the binary works with a Python in which nothing is
// installed, and never meets another version of its runtime.
package python

import (
	"embed"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"unicode/utf8"
)

//go:embed rp_connect/*.py rp_connect/*/*.py rp_connect/*/*/*.py
var sources embed.FS

// Bootstrap is the first code that each interpreter and child process runs.
//
//go:embed rp_connect/_runtime/bootstrap.py
var Bootstrap string

// Sources returns each file's bytes by its path, like "rp_connect/_root.py".
func Sources() map[string]any {
	files := map[string]any{}
	// Reading an embedded file system cannot fail.
	_ = fs.WalkDir(sources, ".", func(path string, entry fs.DirEntry, _ error) error {
		if !entry.IsDir() {
			files[path], _ = sources.ReadFile(path)
		}
		return nil
	})
	return files
}

// Installed returns the folder that the wheel with this binary is installed in, or "" for a bare binary.
func Installed() string {
	binary, _ := os.Executable()
	if folder, found := strings.CutSuffix(filepath.Dir(binary), "/rp_connect/bin"); found && utf8.ValidString(folder) {
		return folder
	}
	return ""
}
