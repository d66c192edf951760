package plan

import "slices"

// Processor says what a processor does with the messages of a batch.
type Processor struct {
	// Traced is true if each result is known to be made of one message, whose context it keeps. A rejection of any other
	// result is a rejection of the whole batch.
	Traced bool
	// Merges is true if it is known to make a message of several.
	Merges bool
	// MapsBack is true if it copies the results of other processors onto its own messages, as `branch` does. It is then
	// Traced only if those are.
	MapsBack bool
	// HidesFlags is true if a flagged message would come out of it unflagged, or inside a good one.
	HidesFlags bool
	// ParsesJSON is true if a message that is not JSON makes it fail its whole batch.
	ParsesJSON bool
	// IsSharedBranch is true for a `branch` that is a resource. `workflow` takes such a one only as the engine made it.
	IsSharedBranch bool
}

// containers only hand messages to other processors, which are read in their turn.
var containers = []string{
	"catch", "for_each", "group_by", "parallel", "processors", "resource", "retry", "switch", "try", "while",
}

// oneByOne work on each message alone, unless their Bloblang reads the others. `python` reports its own merges.
var oneByOne = []string{
	"benchmark", "bloblang", "bounds_check", "branch", "cache", "command", "compress", "crash", "decompress", "dedupe", "grok",
	"group_by_value", "http", "jmespath", "jq", "json_schema", "log", "mapping", "metric", "mutation", "noop", "parse_log",
	"rate_limit", "schema_registry_decode", "schema_registry_encode", "select_parts", "sleep", "split", "subprocess",
	"sync_response", "unarchive", "workflow",
}

func readProcessor(name string, fields func() any) Processor {
	switch {
	case name == "python":
		return Processor{Traced: true}
	case name == "archive":
		options, _ := fields().(map[string]any)
		return Processor{Merges: true, HidesFlags: true, ParsesJSON: options["format"] == "json_array"}
	case slices.Contains(containers, name):
		// `retry` clears the flag of each message that it is given.
		return Processor{Traced: true, MapsBack: name == "resource", HidesFlags: name == "retry"}
	case !slices.Contains(oneByOne, name):
		return Processor{}
	}
	config := fields()
	options, _ := config.(map[string]any)
	if options["batch_as_multipart"] == true || anyText(config, readsBatch) {
		return Processor{Merges: true, HidesFlags: !anyText(config, ReadsFlag)}
	}
	return Processor{Traced: true, MapsBack: name == "branch" || name == "workflow"}
}

// anyText reports whether a test holds for any string in a config.
func anyText(config any, test func(string) bool) bool {
	switch value := config.(type) {
	case string:
		return test(value)
	case []any:
		return slices.ContainsFunc(value, func(item any) bool { return anyText(item, test) })
	case map[string]any:
		for _, item := range value {
			if anyText(item, test) {
				return true
			}
		}
	}
	return false
}
