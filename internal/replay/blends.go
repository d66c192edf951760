package replay

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"github.com/redpanda-data/benthos/v4/public/service"
	"gopkg.in/yaml.v3"

	"github.com/rp-connect-python/rp-connect-python/internal/private"
)

// A mapping blends if it reads other messages of its batch. Its result still passes for one message alone.
var (
	blendingMethod = regexp.MustCompile(`\.\s*from(_all)?\(`)
	mappingFile    = regexp.MustCompile(`\b(?:from|import)\s+"([^"\n]+)"`)
	resourceLabels = regexp.MustCompile(`\b(?:resource|branch_resources|order):([\w-]+|\[[\w\[\] -]*\])`)
	label          = regexp.MustCompile(`[\w-]+`)
)

const maxMappingSize = 16 << 20

// resourceText is the key under which the engine holds the config of the processor resource with this label.
type resourceText string

// repairBlend makes the results of a processor that blends untraceable. Only the outermost is wrapped, since a `switch`
// needs the positions to restore its order. A resource is left to its users, since `workflow` needs a bare `branch`.
func repairBlend(processor, config, manager reflect.Value) {
	resources := resourcesOf(manager)
	switch _, path := private.Place(resources); {
	case len(path) > 0 && path[0] == "processor_resources":
		if len(path) == 1 {
			resources.SetGeneric(resourceText(config.FieldByName("Label").String()), textOf(config))
		}
	case len(path) > 1 && slices.Index(path, "processors") == len(path)-2:
		if (blendSearch{resources, map[any]bool{}}).inText(textOf(config), ".") {
			processor.Set(internalProcessor(merging{publicProcessor(processor)}))
		}
		if strings.HasPrefix(path[0], "output") && slices.Contains(path, "batching") {
			processor.Set(internalProcessor(copying{publicProcessor(processor)}))
		}
	}
}

// textOf returns a processor's config without YAML's quoting.
func textOf(config reflect.Value) string {
	var fields any
	encoded, _ := yaml.Marshal(config.FieldByName("Plugin").Interface())
	_ = yaml.Unmarshal(encoded, &fields)
	return fmt.Sprint(config.FieldByName("Type"), ":", fields)
}

// blendSearch looks through a config, and the files of mappings and the resources that it names.
type blendSearch struct {
	resources *service.Resources
	seen      map[any]bool
}

func (s blendSearch) inText(text, folder string) bool {
	for _, match := range mappingFile.FindAllStringSubmatch(text, -1) {
		if s.inFile(match[1], folder) {
			return true
		}
	}
	for _, match := range resourceLabels.FindAllStringSubmatch(text, -1) {
		if slices.ContainsFunc(label.FindAllString(match[1], -1), s.inResource) {
			return true
		}
	}
	return blendingMethod.MatchString(text)
}

func (s blendSearch) inFile(path, folder string) bool {
	if !filepath.IsAbs(path) {
		path = filepath.Join(folder, path)
	}
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() || info.Size() > maxMappingSize || s.seen[path] {
		return false // The words may have been another language's, such as SQL's.
	}
	s.seen[path] = true
	mapping, _ := os.ReadFile(path)
	return s.inText(string(mapping), filepath.Dir(path))
}

func (s blendSearch) inResource(name string) bool {
	key := resourceText(name)
	if s.seen[key] {
		return false
	}
	s.seen[key] = true
	// The engine makes a resource at its first use. If that fails, the next use tries again and reports it.
	_ = s.resources.AccessProcessor(context.Background(), name, func(*service.ResourceProcessor) {})
	text, found := s.resources.GetGeneric(key)
	return found && s.inText(text.(string), ".")
}

func publicProcessor(internal reflect.Value) service.BatchProcessor {
	owned := new(service.OwnedProcessor)
	private.Field(reflect.ValueOf(owned), "p").Set(internal)
	return owned
}

// internalProcessor returns a processor as the engine's internal type, with no metrics or spans of its own.
func internalProcessor(processor service.BatchProcessor) reflect.Value {
	environment := service.NewEmptyEnvironment()
	_ = environment.RegisterBatchProcessor("it", service.NewConfigSpec(),
		func(*service.ParsedConfig, *service.Resources) (service.BatchProcessor, error) { return processor, nil })
	config, _ := service.NewConfigSpec().Field(service.NewProcessorField("p")).ParseYAML("p: {it: {}}", environment)
	owned, _ := config.FieldProcessor("p") // The config is fixed, so none of these fails.
	return private.Field(reflect.ValueOf(owned), "p")
}

// repairArchive keeps an archive from passing for its first message, which alone would be replayed.
func repairArchive(processor reflect.Value) {
	held := private.Field(processor, "p", "p").Addr().Interface().(*service.BatchProcessor)
	*held = merging{*held}
}

// merging is a processor whose every result may be made of the whole batch.
type merging struct{ service.BatchProcessor }

func (m merging) ProcessBatch(ctx context.Context, batch service.MessageBatch) ([]service.MessageBatch, error) {
	results, err := m.BatchProcessor.ProcessBatch(ctx, batch)
	if len(batch) > 1 {
		hidePositions(results)
	}
	return results, err
}

// copying is a processor in an output's `batching`, which would take the first outcome among the copies of a message for
// that of them all. So if it makes copies, a rejection is of the whole batch.
type copying struct{ service.BatchProcessor }

func (c copying) ProcessBatch(ctx context.Context, batch service.MessageBatch) ([]service.MessageBatch, error) {
	results, err := c.BatchProcessor.ProcessBatch(ctx, batch)
	seen := map[any]bool{}
	for _, message := range slices.Concat(results...) {
		position := message.Context().Value(positionKey())
		if seen[position] {
			hidePositions(results)
			break
		}
		seen[position] = true
	}
	return results, err
}

func hidePositions(batches []service.MessageBatch) {
	for _, batch := range batches {
		for i, message := range batch {
			batch[i] = message.WithContext(Untraceable(message.Context()))
		}
	}
}
