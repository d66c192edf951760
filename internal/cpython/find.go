// Package cpython finds, loads and runs CPython. No other package touches its C API.
package cpython

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
)

const (
	oldestMinor  = 11
	probeTimeout = 30 * time.Second
	probeMarker  = "rp-connect-python probe"
)

// The marker sets the answer apart from anything that a sitecustomize module prints. The script is valid in Python 2,
// so that it too gets the error about its version.
const probeScript = `
import os, sys
if sys.path and not sys.path[0]: del sys.path[0]
import sysconfig
setting = lambda name: sysconfig.get_config_var(name) or ""
facts = ["` + probeMarker + `", sys.executable, sys.prefix, getattr(sys, "base_prefix", sys.prefix), sys.version.split()[0],
    setting("LDVERSION"), setting("LIBDIR"), setting("MULTIARCH"), "PyPy" in sys.version and "PyPy" or "CPython", ""]
os.write(1, b"\0".join(getattr(os, "fsencode", str)(fact) for fact in facts))
`

// Python is an installation, as its own executable describes it.
type Python struct {
	Executable string
	Version    string // Like "3.13.1".
	Minor      int

	prefix, basePrefix string
	ldVersion          string // Like "3.14t": the part of libpython's name that varies.
	libDir, multiarch  string
}

// DefaultExecutable is the Python that we are installed in, as the console script tells us, or else python3.
func DefaultExecutable() string {
	if exe := os.Getenv("RP_CONNECT_PYTHON"); exe != "" {
		return exe
	}
	return "python3"
}

var probes sync.Map // By executable, each a func() (*Python, error).

// Find asks an executable about itself, once. An empty name means DefaultExecutable.
func Find(exe string) (*Python, error) {
	if exe == "" {
		exe = DefaultExecutable()
	}
	once, _ := probes.LoadOrStore(exe, sync.OnceValues(func() (*Python, error) { return probe(exe) }))
	python, err := once.(func() (*Python, error))()
	if err != nil {
		probes.Delete(exe) // It may be installed before the next reload.
	}
	return python, err
}

func probe(exe string) (*Python, error) {
	ctx, cancel := context.WithTimeout(context.Background(), probeTimeout)
	defer cancel()
	output, err := exec.CommandContext(ctx, exe, "-c", probeScript).Output()
	if failure := (*exec.ExitError)(nil); errors.As(err, &failure) {
		err = fmt.Errorf("%w: %s", err, bytes.TrimSpace(failure.Stderr))
	}
	if err != nil {
		return nil, fmt.Errorf("cannot run Python %q (%w): install Python 3.%d or later, or set `exe` to one", exe, err, oldestMinor)
	}
	_, answer, _ := strings.Cut(string(output), probeMarker+"\x00")
	facts := strings.Split(answer, "\x00")
	if len(facts) < 9 || facts[7] != "CPython" {
		return nil, fmt.Errorf("%q is not CPython: set `exe` to Python 3.%d or later", exe, oldestMinor)
	}
	python := &Python{
		Executable: facts[0], prefix: facts[1], basePrefix: facts[2], Version: facts[3],
		ldVersion: facts[4], libDir: facts[5], multiarch: facts[6],
	}
	minor, _, _ := strings.Cut(strings.TrimPrefix(python.Version, "3."), ".")
	if python.Minor, _ = strconv.Atoi(minor); python.Minor < oldestMinor {
		return nil, fmt.Errorf("%s is Python %s: set `exe` to 3.%d or later", python.Executable, python.Version, oldestMinor)
	}
	return python, nil
}

// FreeThreaded reports whether this build has no GIL.
func (p *Python) FreeThreaded() bool { return strings.Contains(p.ldVersion, "t") }

// Same reports whether two executables give one environment.
func (p *Python) Same(other *Python) bool {
	return p.Version == other.Version && p.ldVersion == other.ldVersion && resolved(p.prefix) == resolved(other.prefix)
}

func resolved(path string) string {
	if target, err := filepath.EvalSymlinks(path); err == nil {
		return target
	}
	return path
}

// Library returns the path of libpython. It looks for the file, because sysconfig's own answer is wrong under conda.
func (p *Python) Library() (string, error) {
	names := []string{"libpython" + p.ldVersion + ".so.1.0", "libpython" + p.ldVersion + ".so"}
	if runtime.GOOS == "darwin" {
		names = []string{"libpython" + p.ldVersion + ".dylib"}
	}
	var tried []string
	for _, folder := range []string{filepath.Join(p.basePrefix, "lib"), p.libDir, filepath.Join(p.libDir, p.multiarch)} {
		for _, name := range names {
			path := filepath.Join(folder, name)
			if _, err := os.Stat(path); err == nil {
				return path, nil
			}
			if !slices.Contains(tried, path) {
				tried = append(tried, path)
			}
		}
	}
	return "", fmt.Errorf("%[1]s has no libpython, which is needed to embed it. Tried %[2]s. "+
		"On Debian or Ubuntu: `apt install libpython3.%[3]d`. With conda: `conda install libpython`. "+
		"With pyenv: install it again with PYTHON_CONFIGURE_OPTS=--enable-shared. Or use `mode: process`, which needs none",
		p.Executable, strings.Join(tried, ", "), p.Minor)
}
