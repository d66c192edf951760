package files

import (
	"io"

	"github.com/redpanda-data/benthos/v4/public/service"
)

const (
	fieldDelimiter  = "delimiter"
	fieldBatchCount = "batch_count"
)

func csvInputSpec() *service.ConfigSpec {
	return service.NewConfigSpec().Stable().Categories("Local").
		Summary("Reads a message from each row of CSV files.").
		Description(csvRules+"\n\n"+fileRules+" If the file has a header, `header` lists its names in order.").
		Field(pathsField()).
		Fields(csvFields(fieldDelimiter)...).
		Fields(
			deleteField(),
			countField(fieldBatchCount).
				Description("The rows in each batch. The last batch of a file may have fewer.").
				Default(1).Example(500).Advanced(),
			replayField(),
		)
}

func init() {
	service.MustRegisterBatchInput("csv", csvInputSpec(),
		func(conf *service.ParsedConfig, resources *service.Resources) (service.BatchInput, error) {
			options, err := readCSVOptions(conf, fieldDelimiter)
			if err != nil {
				return nil, err
			}
			batchCount, err := readCount(conf, fieldBatchCount)
			if err != nil {
				return nil, err
			}
			return adoptFileInput(conf, resources, openerOf(csvWithHeaderMetadata(options).Create), batchCount)
		})
}

func csvWithHeaderMetadata(options csvOptions) format {
	return func(source io.Reader, path string) batchReader {
		table := newCSVTable(options, source, path)
		var header any
		return func() (service.MessageBatch, error) {
			row, err := table.next()
			if err != nil {
				return nil, err
			}
			if options.hasHeader {
				if header == nil {
					header = toAnySlice(table.names)
				}
				row.MetaSetMut("header", header)
			}
			return service.MessageBatch{row}, nil
		}
	}
}
