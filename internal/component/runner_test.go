package component

import (
	"testing"

	"github.com/rp-connect-python/rp-connect-python/internal/worker"
)

func TestARunnerSaysWhetherItsCodeMakesRows(t *testing.T) {
	for script, want := range map[string]bool{"root = this": true, "messages[0].value = 1": false} {
		config := ForScript(script, "", worker.Process)
		config.Spec["batch"] = true
		runner, err := NewRunner(config)
		if err != nil {
			t.Fatal(err)
		}
		if got := runner.MakesRows(); got != want {
			t.Errorf("%s: got %v", script, got)
		}
		_ = runner.Close(t.Context())
	}
}
