package files

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"
)

// csvSourceHint points to the reader that works out a file's layout and encoding.
const csvSourceHint = "or read the file with `rp_connect.pipeline.CSVSource` in a `python` input"

const quotesAsTextHint = "set `" + fieldQuoting + ": false` if quotes are ordinary text"

var (
	errUnclosedQuote  = errors.New("a quote is never closed: " + quotesAsTextHint)
	errTextAfterQuote = errors.New(`text follows a closing quote: double a quote inside a quoted cell (""), set ` +
		"`" + fieldLazyQuotes + ": true`, or " + quotesAsTextHint)
	errMergedRows = errors.New("the lines of a quoted cell look like rows of their own: " + quotesAsTextHint +
		", or `" + fieldQuoting + ": true` if they are one cell")
	errGzip          = errors.New("the data is gzip: read it with the `decompress` scanner, " + csvSourceHint)
	errNotUTF8       = errors.New("the text is not UTF-8: save it as UTF-8, " + csvSourceHint)
	errRecordTooLong = fmt.Errorf("the row is longer than %d MiB, or %w", defaultMaxLineBytes>>20, errUnclosedQuote)
)

// csvDialect is the syntax of a CSV source.
//
// encoding/csv cannot serve: its one switch either refuses `27" monitor`, or lets a quote that is never closed take the
// rest of the file into one cell.
type csvDialect struct {
	delimiter  string
	lazyQuotes bool
	noQuotes   bool // A quote is ordinary text.
}

// split returns the cells of the record that starts with a line. It calls nextLine while a quoted cell goes on, and
// passes on that function's error. With errTextAfterQuote, it returns the cells before the fault.
func (d csvDialect) split(line string, nextLine func() (string, error)) ([]string, error) {
	cells := make([]string, 0, strings.Count(line, d.delimiter)+1)
	for more := true; more; {
		var cell string
		if rest, isQuoted := strings.CutPrefix(line, `"`); isQuoted && !d.noQuotes {
			var err error
			if cell, rest, err = d.cutQuoted(rest, nextLine); err != nil {
				return cells, err
			}
			line, more = strings.CutPrefix(rest, d.delimiter)
		} else {
			cell, line, more = strings.Cut(line, d.delimiter)
		}
		cells = append(cells, cell)
	}
	return cells, nil
}

// cutQuoted takes the text after an opening quote, and returns the cell and what follows its closing quote.
func (d csvDialect) cutQuoted(text string, nextLine func() (string, error)) (cell, rest string, err error) {
	var content strings.Builder
	for {
		before, after, found := strings.Cut(text, `"`)
		content.WriteString(before)
		switch {
		case !found:
			content.WriteByte('\n')
			if text, err = nextLine(); err != nil {
				return "", "", err
			}
		case after == "" || strings.HasPrefix(after, d.delimiter):
			return content.String(), after, nil
		case after[0] == '"' || d.lazyQuotes:
			content.WriteByte('"')
			text = strings.TrimPrefix(after, `"`)
		default:
			return "", "", errTextAfterQuote
		}
	}
}

// looksLikeRows reports whether a cell's first and last lines would be whole rows, if its quotes were ordinary text.
// That is what two stray quotes make of the rows between them.
func (d csvDialect) looksLikeRows(cells []string) bool {
	for place, cell := range cells {
		// Any delimiter but a tab is common in text, where it stands alone or before a space.
		isProse := d.delimiter != "\t" && (strings.Count(cell, d.delimiter) < 2 || strings.Contains(cell, d.delimiter+" "))
		if isProse || !strings.Contains(cell, d.delimiter) || strings.Trim(cell, d.delimiter+" \n") == "" {
			continue
		}
		var counts []int
		for line := range strings.SplitSeq(cell, "\n") {
			counts = append(counts, strings.Count(line, d.delimiter))
		}
		last := len(counts) - 1
		if last > 0 && counts[0] == len(cells)-1-place && counts[last] == place && slices.Max(counts) < len(cells) {
			return true
		}
	}
	return false
}

// A csvRecord is a header or a row.
type csvRecord struct {
	cells     []string
	firstLine string
	start     position
	fault     error // What is wrong with this record alone. The next can still be read.
}

// read returns the next record, passing over blank lines. An error ends the source.
func (d csvDialect) read(lines *lineReader) (record csvRecord, err error) {
	// A line of tabs is a row of empty cells if the tab is the delimiter.
	for isSkipped := true; isSkipped; {
		line, err := lines.next()
		if err != nil {
			return record, explainLongLine(err)
		}
		record = csvRecord{firstLine: string(line), start: lines.last}
		isSkipped = isBlank(line) && !strings.Contains(record.firstLine, d.delimiter)
	}

	size, isText := len(record.firstLine), isUTF8Text(record.firstLine)
	var earlier [][]byte // The lines of a record that has several.
	record.cells, err = d.split(record.firstLine, func() (string, error) {
		if earlier == nil {
			earlier = append(earlier, []byte(record.firstLine))
		}
		line, err := lines.next()
		if earlier = append(earlier, line); err != nil {
			giveBack(err, bytes.Join(earlier, []byte("\n")))
		}
		if size += len(line) + 1; size > defaultMaxLineBytes {
			return "", positionError{record.start, errRecordTooLong}
		} else if isCleanEnd(err) {
			return "", positionError{record.start, errUnclosedQuote}
		}
		text := string(line)
		isText = isText && isUTF8Text(text)
		return text, explainLongLine(err)
	})
	switch {
	case err != nil && !errors.Is(err, errTextAfterQuote):
		return record, err
	case !isText && strings.HasPrefix(record.firstLine, "\x1f\x8b"):
		return record, positionError{record.start, errGzip}
	case !isText:
		record.fault = errNotUTF8
	case err != nil && lines.last != record.start:
		record.fault = fmt.Errorf("a quote is still open on %v, where %w", lines.last, err)
	default:
		record.fault = err
	}
	return record, nil
}

// isUTF8Text refuses NUL as well, because UTF-16 without a byte-order mark is otherwise valid UTF-8.
func isUTF8Text(text string) bool { return utf8.ValidString(text) && strings.IndexByte(text, 0) < 0 }

// explainLongLine keeps an error from naming `max_buffer_size`, which the CSV components do not have.
func explainLongLine(err error) error {
	if located, ok := errors.AsType[positionError](err); ok && errors.Is(err, lineTooLongError(defaultMaxLineBytes)) {
		return positionError{located.position, errRecordTooLong}
	}
	return err
}
