package files

import (
	"errors"
	"fmt"
	"io"
	"strings"
	"unicode/utf8"

	"github.com/redpanda-data/benthos/v4/public/service"
)

const (
	fieldContinueOnError = "continue_on_error"
	fieldQuoting         = "quoting"

	csvRules = "Every cell is a string. Blank lines are skipped, and a quote inside an unquoted cell is ordinary text. A row " +
		"with another number of cells than the first, a quote that is never closed, a repeated name in the header and " +
		"text that is not UTF-8 are read errors."
)

// csvFields returns the fields that the `csv` scanner and input share. They name the delimiter differently.
func csvFields(delimiterField string) []*service.ConfigField {
	return []*service.ConfigField{
		service.NewStringField(delimiterField).
			Description("The character between cells. Without it, that is a comma or what a first line such as `sep=;` " +
				"names, and a file that seems to have another is a read error.").
			LintRule(`root = if !this.string().re_match("^[^\"\r\n]?$") { "must be one character; write a tab in double quotes" }`).
			Optional().Example(";"),
		service.NewBoolField(fieldParseHeaderRow).
			Description("Whether the first row names the columns, so that each later row is an object. If not, each row is an array.").
			Default(true).Example(false),
		service.NewBoolField(fieldLazyQuotes).
			Description("Whether a quoted cell may hold a quote that is not doubled.").
			Default(false).Example(true),
		service.NewBoolField(fieldQuoting).
			Description("Whether quotes enclose cells. If false they are ordinary text, as in many tab-separated files. " +
				"Without it they enclose cells, but a cell whose lines look like rows of their own is a read error.").
			Optional().Example(false),
	}
}

func readCSVOptions(conf *service.ParsedConfig, delimiterField string) (csvOptions, error) {
	options := csvOptions{delimiterField: delimiterField}
	var errs [4]error
	if conf.Contains(delimiterField) {
		options.delimiter, errs[0] = conf.FieldString(delimiterField)
	}
	if utf8.RuneCountInString(options.delimiter) > 1 || strings.ContainsAny(options.delimiter, "\"\r\n") {
		errs[0] = fmt.Errorf("%s must be one character other than a quote or a line ending, not %q", delimiterField, options.delimiter)
	}
	options.hasHeader, errs[1] = conf.FieldBool(fieldParseHeaderRow)
	options.lazyQuotes, errs[2] = conf.FieldBool(fieldLazyQuotes)
	if conf.Contains(fieldQuoting) {
		options.quoting = new(bool)
		*options.quoting, errs[3] = conf.FieldBool(fieldQuoting)
	}
	return options, errors.Join(errs[:]...)
}

func csvScannerSpec() *service.ConfigSpec {
	return service.NewConfigSpec().Stable().
		Summary("Reads a message from each row of CSV.").
		Description(csvRules + "\n\nThe metadata `csv_row` counts the rows from 0.").
		Fields(csvFields(fieldCustomDelimiter)...).
		Field(service.NewBoolField(fieldContinueOnError).
			Description("Whether a bad row becomes a flagged message that holds the cells that could be read, so that the " +
				"rows after it are read too. A bad header or a quote that is never closed still ends the source.").
			Default(false).Example(true))
}

func init() {
	service.MustRegisterBatchScannerCreator("csv", csvScannerSpec(), newCSVScanner)
}

func newCSVScanner(conf *service.ParsedConfig, _ *service.Resources) (service.BatchScannerCreator, error) {
	options, err := readCSVOptions(conf, fieldCustomDelimiter)
	if err != nil {
		return nil, err
	}
	if options.continueOnError, err = conf.FieldBool(fieldContinueOnError); err != nil {
		return nil, err
	}
	return format(func(source io.Reader, path string) batchReader {
		table := newCSVTable(options, source, path)
		return func() (service.MessageBatch, error) {
			row, err := table.next()
			if err != nil {
				return nil, err
			}
			row.MetaSetMut("csv_row", table.rows-1)
			return service.MessageBatch{row}, nil
		}
	}), nil
}
