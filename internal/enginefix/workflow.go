// Symptom: `workflow` either records the outcomes of its branches in a message, or flags it. If the message has no place for
// the record, a failure leaves no trace.
// Engine: internal/impl/pure/processor_workflow.go.
// Test: tests/delivery/test_checks.py.

package enginefix

import "reflect"

// Workflow takes a `workflow` that the engine has made. It returns the path at which that keeps its record, and the same
// workflow with no such path, which flags a message instead.
func (c *Component) Workflow() (recordPath []string, flagging Process) {
	copied := settableCopy(reflect.ValueOf(c.processor).Elem())
	path := field(copied, "metaPath")
	recordPath = path.Interface().([]string)
	path.SetZero()
	return recordPath, internalTypes.processorOf(copied.Addr().Interface()).Process
}
