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
	// ReadsFlag is true if its Bloblang, or that of a processor inside it, looks at error flags.
	ReadsFlag bool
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
	if name == "python" {
		return Processor{Traced: true}
	}
	config := fields()
	options, _ := config.(map[string]any)
	does := Processor{ReadsFlag: anyText(config, ReadsFlag)}
	switch {
	case name == "archive":
		does.Merges, does.HidesFlags, does.ParsesJSON = true, true, options["format"] == "json_array"
	case slices.Contains(containers, name):
		// `retry` clears the flag of each message that it is given.
		does.Traced, does.MapsBack, does.HidesFlags = true, name == "resource", name == "retry"
	case !slices.Contains(oneByOne, name):
	case options["batch_as_multipart"] == true || anyText(config, readsBatch):
		does.Merges, does.HidesFlags = true, !does.ReadsFlag
	default:
		does.Traced, does.MapsBack = true, name == "branch" || name == "workflow"
	}
	return does
}

// OutputReadsFlag reports whether an output's own fields, such as its path or its topic, depend on a message's error flag.
func OutputReadsFlag(fields any) bool {
	if options, isObject := fields.(map[string]any); isObject {
		delete(options, "batching") // Its processors run before the output.
	}
	return anyText(fields, ReadsFlag)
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
