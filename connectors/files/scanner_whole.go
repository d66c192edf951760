package files

import (
	"io"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/rp-connect-python/rp-connect-python/internal/limits"
	"github.com/rp-connect-python/rp-connect-python/internal/unpack"
)

// These scanners make a message of a whole file.

func init() {
	service.MustRegisterBatchScannerCreator("to_the_end",
		sizedSpec("Reads a whole source as one message."), sized(toTheEnd))
	service.MustRegisterBatchScannerCreator("tar",
		sizedSpec("Reads a message from each file of a tar archive.").
			Description("Each message has the metadata `tar_name`. An archive that is cut off is a read error."),
		sized(tarFiles))
}

func toTheEnd(maxBytes int) format {
	return func(source io.Reader, _ string) batchReader {
		return func() (service.MessageBatch, error) {
			content, err := limits.ReadAll(source, maxBytes, lineTooLongError(maxBytes))
			if err != nil {
				return nil, err
			}
			return service.MessageBatch{service.NewMessage(content)}, io.EOF
		}
	}
}

func tarFiles(maxBytes int) format {
	return func(source io.Reader, _ string) batchReader {
		archive := unpack.NewTar(source)
		return func() (service.MessageBatch, error) {
			name, content, err := archive.Next(maxBytes, lineTooLongError(maxBytes))
			if err != nil {
				return nil, err
			}
			message := service.NewMessage(content)
			message.MetaSetMut("tar_name", name)
			return service.MessageBatch{message}, nil
		}
	}
}
