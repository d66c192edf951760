package output

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/rp-connect-python/rp-connect-python/internal/delivery"
)

// printToClosedPipe points standard output, which may be the test's own, at a closed pipe for one `print`.
const printToClosedPipe = `
import os
def print_to_closed_pipe():
    kept, (reader, writer) = os.dup(1), os.pipe()
    os.close(reader)
    os.dup2(writer, 1)
    try:
        print("lost")
    finally:
        os.dup2(kept, 1)
`

func open(t *testing.T, fields string) *output {
	t.Helper()
	conf, err := spec().ParseYAML(fields, nil)
	if err != nil {
		t.Fatal(err)
	}
	out, _, _, err := newOutput(conf, service.MockResources())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = out.Close(t.Context()) })
	return out.(*output)
}

func numbers(size int) service.MessageBatch {
	batch := make(service.MessageBatch, size)
	for i := range batch {
		batch[i] = service.NewMessage([]byte(strconv.Itoa(i)))
	}
	return batch
}

// kindsOf writes the numbers below size, and returns a letter for each: Transient, Shared, Fatal, Plain, or "." if written.
func kindsOf(t *testing.T, out *output, size int) string {
	t.Helper()
	batch := numbers(size)
	indexer := batch.Index()
	err := out.WriteBatch(t.Context(), batch)
	if size == 1 || err == nil {
		return strings.Repeat(kindOf(err), size)
	}
	rejections, ok := errors.AsType[*service.BatchError](err)
	if !ok {
		t.Fatalf("wanted an error for each message, and got %v", err)
	}
	kinds := slices.Repeat([]string{"?"}, size)
	rejections.WalkMessagesIndexedBy(indexer, func(i int, _ *service.Message, err error) bool {
		kinds[i] = kindOf(err)
		return true
	})
	return strings.Join(kinds, "")
}

func kindOf(err error) string {
	switch reflect.TypeOf(err) {
	case nil:
		return "."
	case reflect.TypeOf(delivery.Transient(nil)):
		return "T"
	case reflect.TypeOf(delivery.Shared(nil)):
		return "S"
	case reflect.TypeOf(delivery.Fatal(nil)):
		return "F"
	default:
		return "P"
	}
}

func TestEachRejectionSaysWhetherItsMessageIsAtFault(t *testing.T) {
	cases := []struct{ name, script, fields, want string }{
		{"exception", "assert this != 1", "", ".P."},
		{"exception in a batch of one", "assert False", "batch: true", "P"},
		{"halves", "assert 1 not in this", "batch: true", ".P.."},
		{"too many halves", "assert False", "batch: true", strings.Repeat("P", 64) + strings.Repeat("S", 64)},
		{"error set", "messages[0].error = 'bad'", "batch: true", "P."},
		{"no connect", "if this == 1: raise ConnectionError", "", ".T."},
		{"tries run out", "if this == 1: raise ConnectionError", "connect: pass\ntimeout: 400ms", ".T."},
		{"connect fails", "down = True; raise ConnectionError", "connect: assert not down\ntimeout: 400ms", "TT"},
		{"connect hangs", "down = True; raise ConnectionError", "connect: 'while down: pass'\ntimeout: 200ms", "T"},
		{"lost in a half", "if 3 in this: raise ValueError if 0 in this else ConnectionError", "batch: true", "..TT"},
		{"timeout", "while this == 1: pass", "timeout: 400ms", ".P."},
		{"timeout of a batch", "while True: pass", "batch: true\ntimeout: 200ms", "SS"},
		{"closed pipe", "if this == 1: print_to_closed_pipe()", "connect: pass", ".F"},
		{"closed pipe under batch", "print_to_closed_pipe()", "batch: true", "FF"},
		{"closed socket", "raise BrokenPipeError", "", "T"},
	}
	forms := map[string]string{"sync": "", "async": "await asyncio.sleep(0)\n"}
	init := "import asyncio\ndown = False" + printToClosedPipe
	for _, mode := range []string{"global", "process"} {
		for form, prefix := range forms {
			for _, c := range cases {
				t.Run(mode+"/"+form+"/"+c.name, func(t *testing.T) {
					out := open(t, fmt.Sprintf("mode: %s\ninit: %q\nscript: %q\n%s", mode, init, prefix+c.script, c.fields))
					if got := kindsOf(t, out, len(c.want)); got != c.want {
						t.Errorf("got %s, want %s", got, c.want)
					}
				})
			}
		}
	}
}

func TestTheHeadlineBlamesNoMessageAndShowsAFatalError(t *testing.T) {
	for script, want := range map[string]string{
		"assert this": "S", "raise ConnectionError": "T", "assert this; print_to_closed_pipe()": "F",
	} {
		out := open(t, fmt.Sprintf("mode: process\ninit: %q\nscript: %s", printToClosedPipe, script))
		enginesError := errors.Unwrap(out.WriteBatch(t.Context(), numbers(2)))
		if got := kindOf(errors.Unwrap(enginesError)); got != want {
			t.Errorf("%s: got %s, want %s", script, got, want)
		}
	}
}

func TestADeathIsTheFaultOfAMessageOnlyIfItWasAlone(t *testing.T) {
	const common = "mode: process\ninit: import os\n"
	if got := kindsOf(t, open(t, common+"script: this == 1 and os._exit(1)"), 3); got != ".P." {
		t.Errorf("one message at a time: got %s", got)
	}
	if got := kindsOf(t, open(t, common+"script: 1 in this and os._exit(1)\nbatch: true"), 3); got != "SSS" {
		t.Errorf("under batch: got %s", got)
	}
}

func TestAWorkerThatCannotBeReplacedIsNoMessagesFault(t *testing.T) {
	init := fmt.Sprintf("import os\nos.mkdir(%q)", t.TempDir()+"/once")
	if got := kindsOf(t, open(t, fmt.Sprintf("mode: process\ninit: %q\nscript: os._exit(1)", init)), 2); got != "TT" {
		t.Errorf("got %s", got)
	}
}

func TestFactsOutliveTheWorkers(t *testing.T) {
	for script, want := range map[string][2]bool{
		"print(this)":            {false, true},
		"print(this, content())": {false, false},
		"print(error())":         {true, false},
	} {
		out := open(t, "mode: process\nscript: "+script)
		_ = out.Close(t.Context())
		if got := [2]bool{out.ReadsFlag(), out.ParsesEveryMessage()}; got != want {
			t.Errorf("%s: ReadsFlag and ParsesEveryMessage are %v, want %v", script, got, want)
		}
	}
}
