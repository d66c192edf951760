package registry

import (
	"fmt"
	"slices"
)

const (
	modeRead  = "READ"
	modeWrite = "WRITE"
)

// ruleSet holds the rules of a data contract, which the registry leaves to its clients to run.
// Migration rules are left out: they apply only to a reader of another version than the writer's.
type ruleSet struct {
	Domain   []rule `json:"domainRules"`
	Encoding []rule `json:"encodingRules"`
	EnableAt string `json:"enableAt"`
}

type rule struct {
	Name     string `json:"name"`
	Type     string `json:"type"`
	Mode     string `json:"mode"`
	Disabled bool   `json:"disabled"`
}

// check refuses a rule that Confluent's serialisers would run. Skipping one could write a secret in clear.
func (r ruleSet) check(mode string) error {
	if !slices.Contains([]string{"", "ALL", "CLIENT"}, r.EnableAt) {
		return nil
	}
	for _, rule := range slices.Concat(r.Domain, r.Encoding) {
		if !rule.Disabled && slices.Contains([]string{mode, "WRITEREAD", ""}, rule.Mode) {
			return fmt.Errorf("the schema has the rule %q of type %s, and rules are not supported", rule.Name, rule.Type)
		}
	}
	return nil
}
