// Symptom: `decompress` and `unarchive` unpack any size, so a megabyte can take all the memory. `unarchive` also takes a tar
// that is cut off for a whole one, and makes every number in `json_documents` a float.
// Engine: internal/impl/pure/processor_decompress.go and processor_unarchive.go.
// Test: tests/delivery/test_limits.py and test_files.py.

package enginefix

import (
	"reflect"

	"github.com/rp-connect-python/rp-connect-python/internal/unpack"
)

// repairUnpacking takes a processor that the engine has just made.
func repairUnpacking(c *Component, processor any) {
	switch c.Name {
	case "decompress":
		if decompress, found := unpack.Decompressors[c.textField("algorithm")]; found {
			fieldOf(processor, "p", "decomp").Set(reflect.ValueOf(decompress))
		}
	case "unarchive":
		unarchive := fieldOf(processor, "p", "p", "unarchive")
		engine := settableCopy(unarchive).Convert(reflect.TypeFor[unpack.Unarchiver]()).Interface().(unpack.Unarchiver)
		unarchive.Set(reflect.ValueOf(unpack.Unarchive(c.textField("format"), engine)))
	}
}

func (c *Component) textField(name string) string {
	fields, _ := c.Fields().(map[string]any)
	text, _ := fields[name].(string)
	return text
}
