package logical

import "github.com/redpanda-data/benthos/v4/public/service"

// KeyOrder is the key in a message's context for the order in which its source had its keys, as a *[]string. A Go map has none.
type KeyOrder struct{}

// OrderedKeys returns the keys of a message's object in the order of its source, or nil if those are not its keys any more.
func OrderedKeys(msg *service.Message, object map[string]any) []string {
	keys, _ := msg.Context().Value(KeyOrder{}).(*[]string)
	if keys == nil || len(*keys) != len(object) {
		return nil
	}
	for _, key := range *keys {
		if _, found := object[key]; !found {
			return nil
		}
	}
	return *keys
}
