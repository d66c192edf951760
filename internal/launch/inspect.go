package launch

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync"

	"github.com/redpanda-data/benthos/v4/public/service"
	"golang.org/x/sys/unix"
	"gopkg.in/yaml.v3"

	"github.com/rp-connect-python/rp-connect-python/internal/secrets"
)

const (
	testSuffix = "_benthos_test"
	// unreadable is substituted to stop a reload. The engine's lookup cannot fail, but YAML refuses this character.
	unreadable = "\x00"
)

var descriptorPath = regexp.MustCompile(`^(?:/dev/stdin|/(?:dev|proc/self)/fd/(\d+))$`)

// inspected is the config files as they were last seen. The engine shows us a file neither before nor after it substitutes.
var inspected = struct {
	sync.Mutex
	patterns []string
	files    map[string]inspection
	log      *service.Logger
	reloads  bool // Whether the first streams have started, so that any further lookup is for a file that has changed.
}{files: map[string]inspection{}}

type inspection struct {
	text  []byte
	fault error
}

// Inspect records the secrets of the configs that the engine is about to read, and fails if YAML would change the value of a
// variable in one.
func Inspect(patterns []string) error {
	inspected.Lock()
	defer inspected.Unlock()
	inspected.patterns = patterns
	return inspectChanged()
}

func inspectChanged() (faults error) {
	earlier := inspected.files
	inspected.files = map[string]inspection{}
	for _, path := range configFiles(inspected.patterns) {
		if isTestDefinition(path) {
			continue
		}
		file, isKnown := earlier[path]
		if text := peek(path); !isKnown || !bytes.Equal(text, file.text) {
			file = inspection{text, within(path, secrets.AddTemplate(text, os.Getenv))}
			faults = errors.Join(faults, file.fault)
		}
		inspected.files[path] = file
	}
	return faults
}

// ReportReloadsTo says where to log why a changed file is not loaded.
func ReportReloadsTo(log *service.Logger) {
	inspected.Lock()
	defer inspected.Unlock()
	inspected.log = log
}

func isRefusedOnReload(name string) bool {
	inspected.Lock()
	defer inspected.Unlock()
	if !inspected.reloads {
		return false
	}
	if err := inspectChanged(); err != nil {
		inspected.log.Errorf("%v", err)
	}
	for _, file := range inspected.files {
		if file.fault != nil && strings.Contains(file.fault.Error(), "${"+name+"}") {
			return true
		}
	}
	return false
}

// InspectTests is Inspect for the `test` command, where each case may set variables of its own.
func InspectTests(patterns, resources []string) (faults error) {
	for _, path := range configFiles(patterns) {
		extension := filepath.Ext(path)
		stem := strings.TrimSuffix(strings.TrimSuffix(path, extension), testSuffix)
		var definition struct {
			Tests []struct{ Environment map[string]string }
		}
		_ = yaml.Unmarshal(peek(stem+extension), &definition) // The engine reports a bad one.
		_ = yaml.Unmarshal(peek(stem+testSuffix+extension), &definition)
		if len(definition.Tests) == 0 {
			continue
		}
		for _, config := range append(configFiles(resources), stem+extension) {
			text := peek(config)
			fault := secrets.AddTemplate(text, os.Getenv)
			for i := 0; fault == nil && i < len(definition.Tests); i++ {
				fault = secrets.CheckTemplate(text, func(name string) string {
					if value, found := definition.Tests[i].Environment[name]; found {
						return value
					}
					return os.Getenv(name)
				})
			}
			faults = errors.Join(faults, within(config, fault))
		}
	}
	return faults
}

func within(path string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", path, err)
}

func isTestDefinition(path string) bool {
	return strings.HasSuffix(strings.TrimSuffix(path, filepath.Ext(path)), testSuffix)
}

// configFiles expands patterns and folders as the engine does. It reports any that cannot be read.
func configFiles(patterns []string) (files []string) {
	for _, pattern := range patterns {
		roots, _ := service.Globs(service.OSFS(), filepath.Clean(strings.TrimSuffix(pattern, "...")))
		for _, root := range roots {
			if info, err := os.Stat(root); err == nil && !info.IsDir() && filepath.Ext(root) != ".md" {
				files = append(files, root)
			}
			_ = filepath.WalkDir(root+"/", func(path string, entry fs.DirEntry, err error) error {
				if extension := filepath.Ext(path); err == nil && !entry.IsDir() && (extension == ".yaml" || extension == ".yml") {
					files = append(files, path)
				}
				return nil
			})
		}
	}
	return files
}

// peek returns a file's text, and leaves it for the engine to read. It returns nil if it cannot do both.
func peek(path string) (text []byte) {
	found := descriptorPath.FindStringSubmatch(path)
	if found == nil {
		if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() {
			text, _ = os.ReadFile(path)
		}
		return text
	}
	// A pipe, as in `run <(...)`, can be read only once, so another with the same text takes its descriptor.
	descriptor, _ := strconv.Atoi(found[1]) // It is 0 for standard input.
	text, _ = os.ReadFile(path)
	if reader, writer, err := os.Pipe(); err == nil {
		_ = unix.Dup2(int(reader.Fd()), descriptor)
		_ = reader.Close()
		go func() {
			_, _ = writer.Write(text)
			_ = writer.Close()
		}()
	}
	return text
}
