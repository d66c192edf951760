package files

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/rp-connect-python/rp-connect-python/internal/logical"
)

const titleHint = "if a title is above the header, remove it, " + csvSourceHint

var (
	commonDelimiters = []string{",", ";", "\t", "|"}
	// Excel takes its delimiter from a first line such as `sep=;`.
	sepLine = regexp.MustCompile(`^(?i)"?sep=([^"])"?[,;\t]*$`)
)

// csvOptions is the config of the `csv` scanner or input.
type csvOptions struct {
	delimiter       string // Empty unless the config sets it.
	delimiterField  string
	lazyQuotes      bool
	quoting         *bool // Nil unless the config sets it.
	hasHeader       bool
	continueOnError bool
}

// csvTable makes a message of each row of one source. It never guesses a layout: it refuses one that it would misread.
type csvTable struct {
	csvOptions
	dialect csvDialect
	lines   *lineReader
	path    string
	width   int      // The cells in each record; 0 until the first is read.
	names   []string // From the header, without any empty names at its end.
	rows    int      // How many have been read.
	// columns is the context of each row, which gives Python the order of names.
	columns context.Context
}

func newCSVTable(options csvOptions, source io.Reader, path string) *csvTable {
	return &csvTable{
		csvOptions: options,
		dialect:    csvDialect{cmp.Or(options.delimiter, ","), options.lazyQuotes, options.quoting != nil && !*options.quoting},
		lines:      newLineReader(source, "", defaultMaxLineBytes),
		path:       path,
		columns:    context.Background(),
	}
}

// next returns the next row, or io.EOF.
func (t *csvTable) next() (*service.Message, error) {
	row, err := t.nextRow()
	if err != nil {
		return nil, err
	}
	message := withOrigin(service.NewMessage(nil).WithContext(t.columns), t.path, row.start)
	if fault := cmp.Or(row.fault, t.checkWidth(row.cells)); fault != nil {
		if !t.continueOnError {
			return nil, positionError{row.start, fault}
		}
		message.SetError(positionError{row.start, fault})
	}
	message.SetStructuredMut(t.structure(row.cells))
	t.rows++
	return message, nil
}

func (t *csvTable) nextRow() (csvRecord, error) {
	if t.width == 0 {
		if first, err := t.readFirst(); err != nil || !t.hasHeader {
			return first, err
		}
	}
	return t.readRecord()
}

// readRecord passes over lines such as `,,,` in a file with a header, as that is how a spreadsheet saves a blank row.
func (t *csvTable) readRecord() (csvRecord, error) {
	for {
		record, err := t.dialect.read(t.lines)
		if err == nil && t.lines.last != record.start && t.quoting == nil && t.dialect.looksLikeRows(record.cells) {
			record.fault = cmp.Or(record.fault, errMergedRows)
		}
		if err != nil || !t.hasHeader || strings.Trim(record.firstLine, t.dialect.delimiter) != "" {
			return record, err
		}
	}
}

// readFirst reads the first record, which sets the layout of the rest.
func (t *csvTable) readFirst() (csvRecord, error) {
	first, err := t.readRecord()
	if declared := sepLine.FindStringSubmatch(first.firstLine); declared != nil && err == nil {
		t.delimiter = cmp.Or(t.delimiter, declared[1])
		t.dialect.delimiter = t.delimiter
		first, err = t.readRecord()
	}
	if err != nil {
		return first, err
	}
	if first.fault == nil {
		t.width = len(first.cells)
	}
	if err = t.checkLayout(first); err == nil && t.hasHeader {
		err = cmp.Or(first.fault, t.setNames(first.cells))
	}
	if err != nil {
		return first, positionError{first.start, err}
	}
	return first, nil
}

// checkLayout refuses a first record that shows the file to have other line endings or other separators.
func (t *csvTable) checkLayout(first csvRecord) error {
	if errors.Is(first.fault, errNotUTF8) {
		return nil
	}
	if strings.Contains(first.firstLine, "\r") {
		return errors.New("lines end with CR in a file that also has LF: save it with one kind of line ending, " + csvSourceHint)
	}
	// Cells of data often hold another delimiter, and so may a header whose delimiter the config has settled.
	isSplit, isSettled := t.width > 1, t.delimiter != ""
	if (isSplit && isSettled) || (!t.hasHeader && (isSplit || isSettled)) {
		return nil
	}
	for _, delimiter := range commonDelimiters {
		cells, err := csvDialect{delimiter: delimiter}.split(first.firstLine, func() (string, error) { return "", io.EOF })
		if delimiter != t.dialect.delimiter && err == nil && len(cells) >= max(t.width, 2) {
			return fmt.Errorf("the cells seem to be separated by %q and not by %q: set `%s: %[1]q`, %[4]s",
				delimiter, t.dialect.delimiter, t.delimiterField, csvSourceHint)
		}
	}
	if isSplit && !slices.ContainsFunc(first.cells[1:], func(name string) bool { return !strings.HasPrefix(name, " ") }) {
		return fmt.Errorf("a space follows each comma: set `%s: \",\"` to keep the spaces, %s", t.delimiterField, csvSourceHint)
	}
	return nil
}

func (t *csvTable) setNames(names []string) error {
	for len(names) > 0 && names[len(names)-1] == "" {
		names = names[:len(names)-1]
	}
	seen := make(map[string]bool, len(names))
	for _, name := range names {
		if seen[name] && name == "" {
			return errors.New("the header has two columns with no name: " + titleHint)
		} else if seen[name] {
			return fmt.Errorf("the header has two columns named %q: rename one, or set `%s: false`", name, fieldParseHeaderRow)
		}
		seen[name] = true
	}
	t.names, t.columns = names, context.WithValue(t.columns, logical.KeyOrder{}, &names)
	return nil
}

func (t *csvTable) checkWidth(cells []string) error {
	first := "first row"
	if t.hasHeader {
		first = "header"
	}
	var fault error
	if len(cells) != t.width {
		fault = fmt.Errorf("the number of cells is %d, and the %s has %d", len(cells), first, t.width)
	} else if t.hasHeader && strings.Join(cells[len(t.names):], "") != "" {
		fault = errors.New("a cell has a value, and the header has no name for its column")
	}
	if len(cells) > t.width && strings.Join(cells[t.width:], "") == "" {
		return fmt.Errorf("%w: the row ends with a delimiter; end the %s with one too, %s", fault, first, csvSourceHint)
	}
	// A bank's statement starts with a few rows of a label and a value.
	if fault != nil && (t.rows == 0 || len(t.names) == 1 || (t.hasHeader && t.width == 2 && len(cells) > 2)) {
		return fmt.Errorf("%w: %s", fault, titleHint)
	}
	return fault
}

func (t *csvTable) structure(cells []string) any {
	if !t.hasHeader {
		return toAnySlice(cells)
	}
	object := make(map[string]any, len(t.names))
	for i := range min(len(t.names), len(cells)) {
		object[t.names[i]] = cells[i]
	}
	return object
}

// toAnySlice returns texts as the type that Bloblang takes for an array.
func toAnySlice(texts []string) []any {
	array := make([]any, len(texts))
	for i, text := range texts {
		array[i] = text
	}
	return array
}
