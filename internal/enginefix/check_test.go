package enginefix

import (
	"reflect"
	"testing"

	"github.com/redpanda-data/benthos/v4/public/service"
)

func TestTheEngineHasEveryPrivateName(t *testing.T) {
	if err := Check(); err != nil {
		t.Fatal(err)
	}
}

func TestAMissingNameIsNotPassedOver(t *testing.T) {
	defer func() {
		if _, isMissing := recover().(missingName); !isMissing {
			t.Error("a field that does not exist was looked up without complaint")
		}
	}()
	fieldOf(service.GlobalEnvironment(), "internal", "renamed")
}

func TestAnotherLayoutIsRefused(t *testing.T) {
	type reordered struct {
		onErr func(error)
		part  *part
	}
	if sameLayout(reflect.TypeOf(reordered{nil, nil}), reflect.TypeFor[service.Message]()) == nil {
		t.Error("two layouts with their fields in another order were taken for the same")
	}
}
