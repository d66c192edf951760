package files

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/redpanda-data/benthos/v4/public/service"
)

const jsonRules = "A message is the value's own text without white space, so its keys keep their order and its numbers " +
	"stay exact. JSON that is invalid or cut off is a read error."

// As in the engine's own parser, a key may repeat and a string may hold half of a surrogate pair.
var lenientJSON = []jsontext.Options{jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true)}

func jsonSpec(summary string) *service.ConfigSpec {
	return sizedSpec(summary).Description(jsonRules)
}

func init() {
	service.MustRegisterBatchScannerCreator("json_documents",
		jsonSpec("Reads a message from each of a series of JSON values, which may span lines."),
		sized(func(maxBytes int) format {
			return func(source io.Reader, path string) batchReader {
				return newJSONReader(source, path, maxBytes).nextDocument
			}
		}))
	service.MustRegisterBatchScannerCreator("json_array",
		jsonSpec("Reads a message from each item of a JSON array, or of several that follow one another."),
		sized(func(maxBytes int) format {
			return func(source io.Reader, path string) batchReader { return newJSONReader(source, path, maxBytes).nextItem }
		}))
}

type jsonReader struct {
	decoder *jsontext.Decoder
	text    *jsonText
	path    string
	items   int
}

func newJSONReader(source io.Reader, path string, maxBytes int) *jsonReader {
	text := &jsonText{source: source, maxBytes: maxBytes}
	return &jsonReader{decoder: jsontext.NewDecoder(text, lenientJSON...), text: text, path: path}
}

func (r *jsonReader) nextDocument() (service.MessageBatch, error) {
	value, start, err := r.readValue()
	if err != nil {
		return nil, err
	}
	return service.MessageBatch{withOrigin(service.NewMessage(value), r.path, start)}, nil
}

func (r *jsonReader) nextItem() (service.MessageBatch, error) {
	for r.decoder.StackDepth() == 0 || r.decoder.PeekKind() == ']' {
		isBetweenArrays := r.decoder.StackDepth() == 0
		token, err := r.decoder.ReadToken()
		if err != nil {
			return nil, r.locate(err)
		}
		if isBetweenArrays && token.Kind() != '[' {
			return nil, positionError{r.text.lineAt(r.decoder.InputOffset()),
				errors.New("the JSON is not an array: use the `json_documents` scanner for values that follow one another")}
		}
	}
	value, _, err := r.readValue()
	if err != nil {
		return nil, err
	}
	if value.Kind() == '0' && len(r.decoder.UnreadBuffer()) == 0 {
		return r.nextItem() // The source ends with this number, which may lack digits. The next read says so.
	}
	r.items++ // A whole array is often on one line, so the line would not find the item.
	return service.MessageBatch{withOrigin(service.NewMessage(value), r.path, position{unitItem, r.items})}, nil
}

// readValue returns the next value, compacted, and the line on which it starts.
func (r *jsonReader) readValue() (jsontext.Value, position, error) {
	value, err := r.decoder.ReadValue()
	if err != nil {
		return nil, position{}, r.locate(err)
	}
	r.text.valueEnd = r.decoder.InputOffset()
	start := r.text.lineAt(r.text.valueEnd - int64(len(value)))
	if len(value) > r.text.maxBytes {
		return nil, start, positionError{start, lineTooLongError(r.text.maxBytes)}
	}
	if !utf8.Valid(value) {
		return nil, start, positionError{start, errors.New("the text is not UTF-8: save it as UTF-8, " +
			"or read the file with `rp_connect.pipeline.JSONSource` in a `python` input")}
	}
	value = value.Clone()
	return value, start, value.Compact(lenientJSON...)
}

// locate adds the line to an error of the decoder's.
func (r *jsonReader) locate(err error) error {
	if isCleanEnd(err) {
		return err
	}
	syntax, isSyntax := errors.AsType[*jsontext.SyntacticError](err)
	// The decoder takes the source's error for one of syntax, if it comes inside an object or an array.
	if !isSyntax || r.text.err != nil && !isCleanEnd(r.text.err) && errors.Is(err, r.text.err) {
		giveBack(r.text.err, bytes.TrimLeft(r.decoder.UnreadBuffer(), " \t\r\n"))
		return positionError{r.text.lineAt(r.text.size), r.text.err}
	}
	cause := fmt.Errorf("invalid JSON: %w", syntax.Err)
	if errors.Is(err, io.ErrUnexpectedEOF) {
		cause = errors.New("the JSON is cut off")
	}
	if r.items > 0 {
		cause = fmt.Errorf("after item %d, %w", r.items, cause)
	}
	return positionError{r.text.lineAt(syntax.ByteOffset), cause}
}

// jsonText is what the decoder reads. It keeps the places of the latest line breaks, to turn the decoder's offsets into lines.
type jsonText struct {
	source   io.Reader
	maxBytes int
	isOpen   bool
	err      error // From the source.
	size     int64 // What has been read.
	valueEnd int64 // The offset after the last value. The decoder asks for more only while the next is not whole.

	breaks    int    // How many line breaks are counted.
	counted   int64  // The offset after the last of those.
	uncounted []byte // The length of each later line, as a varint.
	lineStart int64  // The offset after the last line break of all.
}

func (t *jsonText) Read(buffer []byte) (n int, err error) {
	if !t.isOpen {
		t.isOpen = true
		t.source, t.err = openTextAfterMark(t.source)
	}
	if t.err == nil && t.size-t.valueEnd-readSize > int64(t.maxBytes) { // White space may come before the value.
		t.err = lineTooLongError(t.maxBytes)
	}
	if t.err == nil {
		n, t.err = t.source.Read(buffer)
	}
	for line := range bytes.Lines(buffer[:n]) {
		if t.size += int64(len(line)); line[len(line)-1] == '\n' {
			t.uncounted, t.lineStart = binary.AppendUvarint(t.uncounted, uint64(t.size-t.lineStart)), t.size
		}
	}
	return n, t.err
}

// lineAt returns the line of an offset. Offsets must be asked for in order.
func (t *jsonText) lineAt(offset int64) position {
	for len(t.uncounted) > 0 {
		length, width := binary.Uvarint(t.uncounted)
		if t.counted+int64(length) > offset {
			break
		}
		t.breaks, t.counted, t.uncounted = t.breaks+1, t.counted+int64(length), t.uncounted[width:]
	}
	return position{unitLine, t.breaks + 1}
}

// openTextAfterMark is openText, without the byte-order mark of UTF-8.
func openTextAfterMark(source io.Reader) (io.Reader, error) {
	text, err := openText(source)
	if err != nil {
		return nil, err
	}
	first, _, err := text.ReadRune()
	if err == nil && string(first) != byteOrderMark {
		err = text.UnreadRune()
	}
	return text, err
}
