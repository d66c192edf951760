// Package batching gives all our outputs the same `batching` field.
package batching

import "github.com/redpanda-data/benthos/v4/public/service"

const (
	fieldName     = "batching"
	defaultPeriod = "1s"
)

// Field is the engine's batch policy field.
func Field() *service.ConfigField {
	return service.NewBatchPolicyField(fieldName).
		Description("Gathers messages into batches before they are written. A policy with no `period` gets one second.")
}

// Policy reads Field. It supplies a period, without which a part batch would wait for ever.
func Policy(conf *service.ParsedConfig) (service.BatchPolicy, error) {
	policy, err := conf.FieldBatchPolicy(fieldName)
	if err == nil && !policy.IsNoop() && policy.Period == "" {
		policy.Period = defaultPeriod
	}
	return policy, err
}
