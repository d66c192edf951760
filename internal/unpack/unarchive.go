package unpack

import (
	"archive/zip"
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"io"
	"strings"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/rp-connect-python/rp-connect-python/internal/limits"
)

// Unarchiver makes a message of each part of an archive.
type Unarchiver = func(archive *service.Message) (service.MessageBatch, error)

const nameArchive = "the archive"

var errLargeArchive = limits.TooLarge("the content of the archive")

// Unarchive returns what takes the place of the engine's Unarchiver for a format of the `unarchive` processor.
func Unarchive(format string, engine Unarchiver) Unarchiver {
	switch format {
	case "tar":
		return splitTar
	case "json_documents":
		return splitDocuments
	}
	format, _, _ = strings.Cut(format, ":")
	return func(archive *service.Message) (service.MessageBatch, error) {
		if err := checkArchive(format, archive); err != nil {
			return nil, err
		}
		return engine(archive)
	}
}

// checkArchive refuses an archive that is past a limit, without unpacking it. It leaves any other fault to the engine.
func checkArchive(format string, archive *service.Message) error {
	parts := 0
	switch format {
	case "zip":
		return checkZip(contentOf(archive))
	case "lines", "csv":
		parts = bytes.Count(contentOf(archive), []byte("\n"))
	case "binary":
		if content := contentOf(archive); len(content) >= 4 && int(binary.BigEndian.Uint32(content)) < len(content) {
			parts = int(binary.BigEndian.Uint32(content))
		}
	case "json_array", "json_map":
		value, _ := archive.AsStructuredMut() // As the engine reads it, so that it is neither parsed nor copied twice.
		items, _ := value.([]any)
		entries, _ := value.(map[string]any)
		parts = len(items) + len(entries)
	}
	return limits.CheckParts(nameArchive, parts)
}

// checkZip can trust the sizes in the directory, because archive/zip reads no file past its size.
func checkZip(content []byte) error {
	directory, err := zip.NewReader(bytes.NewReader(content), int64(len(content)))
	if err != nil {
		return err
	}
	room := uint64(limits.MessageBytes)
	for _, file := range directory.File {
		if file.UncompressedSize64 > room {
			return errLargeArchive
		}
		room -= file.UncompressedSize64
	}
	return limits.CheckParts(nameArchive, len(directory.File))
}

func splitTar(archive *service.Message) (files service.MessageBatch, err error) {
	reader := NewTar(bytes.NewReader(contentOf(archive)))
	for room := limits.MessageBytes; ; { // A sparse file can be far larger than its archive.
		name, content, err := reader.Next(room, errLargeArchive)
		if errors.Is(err, io.EOF) {
			return files, nil
		} else if err != nil {
			return nil, err
		}
		file := archive.Copy()
		file.SetBytes(content)
		file.MetaSetMut("archive_filename", name)
		files, room = append(files, file), room-len(content)
	}
}

// splitDocuments keeps integers exact. The engine makes every number a float, so 9007199254740993 loses its last digit.
func splitDocuments(archive *service.Message) (documents service.MessageBatch, err error) {
	decoder := json.NewDecoder(bytes.NewReader(contentOf(archive)))
	decoder.UseNumber()
	for {
		var value any
		if err := decoder.Decode(&value); errors.Is(err, io.EOF) {
			return documents, nil
		} else if err != nil {
			return nil, err
		}
		if err := limits.CheckParts(nameArchive, len(documents)+1); err != nil {
			return nil, err
		}
		document := archive.Copy()
		document.SetStructuredMut(value)
		documents = append(documents, document)
	}
}

func contentOf(message *service.Message) []byte {
	content, _ := message.AsBytes() // It never fails.
	return content
}
