package files

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/redpanda-data/benthos/v4/public/service"
)

func newPipe(t *testing.T) (*sharedStdin, *os.File) {
	t.Helper()
	reader, writer, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _, _ = writer.Close(), reader.Close() })
	return &sharedStdin{file: reader}, writer
}

func stdinOf(t *testing.T, stdin *sharedStdin, config string) *stdinInput {
	t.Helper()
	input, err := newStdinInput(parse(t, stdinSpec(), config), stdin)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(input.drain)
	return input
}

func fileOf(t *testing.T, config string, minBatch int) *fileInput {
	t.Helper()
	conf := parse(t, fileInputSpec(), config)
	open, err := readScanner(conf)
	if err != nil {
		t.Fatal(err)
	}
	input, err := newFileInput(conf, service.MockResources(), open, minBatch)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = input.Close(context.Background()) })
	return input
}

func send(t *testing.T, pipe io.Writer, text string) {
	t.Helper()
	if _, err := io.WriteString(pipe, text); err != nil {
		t.Fatal(err)
	}
}

func expectBatch(t *testing.T, input service.BatchInput, want ...string) service.AckFunc {
	t.Helper()
	batch, ack, err := input.ReadBatch(t.Context())
	if err != nil || !slices.Equal(contents(batch), want) {
		t.Fatalf("got %q and %v, want %q", contents(batch), err, want)
	}
	return ack
}

func expectError(ctx context.Context, t *testing.T, input service.BatchInput, want error) {
	t.Helper()
	if batch, _, err := input.ReadBatch(ctx); !errors.Is(err, want) {
		t.Fatalf("got %q and %v, want %v", contents(batch), err, want)
	}
}

// interruptRead calls interrupt once a ReadBatch is waiting for data, and expects that read to fail.
func interruptRead(ctx context.Context, t *testing.T, input service.BatchInput, interrupt func(), want error) {
	t.Helper()
	expectError(&watchedContext{Context: ctx, onSecondWait: interrupt}, t, input, want)
}

// watchedContext sees a pipeSource wait: once to give its scanner a permit, and then for the result.
type watchedContext struct {
	context.Context
	waits        int
	onSecondWait func()
}

func (c *watchedContext) Done() <-chan struct{} {
	if c.waits++; c.waits == 2 {
		go c.onSecondWait()
	}
	return c.Context.Done()
}

func TestDrainGivesTheWholeLinesThatWereTakenAndTakesNoMore(t *testing.T) {
	for _, config := range []string{"{}", "codec: lines", "scanner: {json_documents: {}}"} {
		stdin, writer := newPipe(t)
		input := stdinOf(t, stdin, config)
		send(t, writer, strings.Repeat("[1]\n", 3*pipeReadAhead)+"[2")
		expectBatch(t, input, "[1]")
		input.drain()
		send(t, writer, "]\n")
		for range 3*pipeReadAhead - 1 {
			expectBatch(t, input, "[1]")
		}
		expectError(t.Context(), t, input, service.ErrEndOfInput)
		_ = writer.Close()
		if rest, _ := io.ReadAll(stdin.file); string(rest) != "]\n" {
			t.Errorf("%s: the pipe holds %q", config, rest)
		}
	}
}

func TestAReadThatIsCancelledLosesNothing(t *testing.T) {
	stdin, writer := newPipe(t)
	input := stdinOf(t, stdin, "{}")
	send(t, writer, "ha")
	ctx, cancel := context.WithCancel(t.Context())
	interruptRead(ctx, t, input, cancel, context.Canceled)
	send(t, writer, "lf\n")
	expectBatch(t, input, "half")
}

func TestTheNextInputGoesOnWithTheHeaderAndTheHalfLine(t *testing.T) {
	stdin, writer := newPipe(t)
	old := stdinOf(t, stdin, "scanner: {csv: {}}")
	send(t, writer, "n\n1\n2\n3")
	expectBatch(t, old, `{"n":"1"}`)
	_ = old.Close(t.Context())
	send(t, writer, "4\n")
	next := stdinOf(t, stdin, "scanner:\n  csv: {} # The same scanner.")
	expectBatch(t, next, `{"n":"2"}`)
	expectBatch(t, next, `{"n":"34"}`)
}

func TestADrainedReadLeavesLaterBytesToAnInputWithAnotherScanner(t *testing.T) {
	stdin, writer := newPipe(t)
	old := stdinOf(t, stdin, "{}")
	interruptRead(t.Context(), t, old, old.drain, service.ErrEndOfInput)
	send(t, writer, "a\nb\n")
	expectBatch(t, stdinOf(t, stdin, "scanner: {batched_lines: {}}"), "a", "b")
}

func TestAnInputWithAnotherScannerGetsTheStartOfTheNextMessage(t *testing.T) {
	for _, c := range []struct{ scanner, before, first, after, want string }{
		{"lines", "1\nha", "1", "lf;", "half"},
		{"json_documents", "[1]\n{\"a\":\n[2", "[1]", "3]};", "{\"a\":\n[23]}"},
		{"csv", "n\n1\n\"a\nb\nc", `{"n":"1"}`, "\";", "\"a\nb\nc\""},
	} {
		stdin, writer := newPipe(t)
		old := stdinOf(t, stdin, "scanner: {"+c.scanner+": {}}")
		send(t, writer, c.before)
		expectBatch(t, old, c.first)
		old.drain()
		expectError(t.Context(), t, old, service.ErrEndOfInput)
		_ = old.Close(t.Context())
		send(t, writer, c.after)
		expectBatch(t, stdinOf(t, stdin, "scanner: {lines: {custom_delimiter: ;}}"), c.want)
	}
}

func TestANamedPipeCanBeDrainedBeforeAndAfterItHasAWriter(t *testing.T) {
	path := filepath.Join(t.TempDir(), "pipe")
	if err := syscall.Mkfifo(path, 0o600); err != nil {
		t.Fatal(err)
	}
	config := fmt.Sprintf("paths: [%q]", path)
	input := fileOf(t, config, 1)
	interruptRead(t.Context(), t, input, input.drain, service.ErrEndOfInput)

	writer, err := os.OpenFile(path, os.O_RDWR, 0)
	if err != nil {
		t.Fatal(err)
	}
	defer writer.Close()
	input = fileOf(t, config, 2)
	send(t, writer, "a\nb\nc\nhalf")
	expectBatch(t, input, "a", "b")
	ctx, cancel := context.WithCancel(t.Context())
	interruptRead(ctx, t, input, cancel, context.Canceled)
	input.drain()
	expectBatch(t, input, "c")
	expectError(t.Context(), t, input, service.ErrEndOfInput)
}

func TestAFileIsDeletedOnlyAfterItsEndAndEveryDelivery(t *testing.T) {
	for steps, isDeleted := range map[string]bool{
		"ack ack end":        true,
		"ack end ack":        true,
		"end ack":            false,
		"nack end ack":       false,
		"ack end nack":       false,
		"ack ack close":      false,
		"ack end append ack": false,
	} {
		handle := file(t, "a\nb\n")
		_ = handle.Close()
		input := fileOf(t, fmt.Sprintf("{paths: [%q], delete_on_finish: true}", handle.Name()), 1)
		acks := []service.AckFunc{expectBatch(t, input, "a"), expectBatch(t, input, "b")}
		for step := range strings.FieldsSeq(steps) {
			switch step {
			case "ack", "nack":
				_ = acks[0](t.Context(), map[string]error{"nack": errors.New("rejected")}[step])
				acks = acks[1:]
			case "end":
				expectError(t.Context(), t, input, service.ErrEndOfInput)
			case "close":
				_ = input.Close(t.Context())
			case "append":
				_ = os.WriteFile(handle.Name(), []byte("a\nb\nc\n"), 0o600)
			}
		}
		if _, err := os.Stat(handle.Name()); (err != nil) != isDeleted {
			t.Errorf("after %s: %v", steps, err)
		}
	}
}

func TestThePlaceOfAMessage(t *testing.T) {
	handle := file(t, "\n\nn\n\n1\n")
	_ = handle.Close()
	for scanner, want := range map[string]string{
		"skip_bom: {into: {batched_lines: {}}}": "line 3",
		"csv: {}":                               "line 5",
		"chunker: {size: 2}":                    "item 1",
	} {
		input := fileOf(t, fmt.Sprintf("{paths: [%q], scanner: {%s}}", handle.Name(), scanner), 1)
		batch, _, err := input.ReadBatch(t.Context())
		if err != nil || placeOf(batch[0]) != handle.Name()+", "+want {
			t.Errorf("%s: got %v and %v", scanner, originOf(batch[0]), err)
		}
	}
}
