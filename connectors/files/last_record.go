package files

import (
	"bytes"
	"errors"
	"io"
	"os"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/redpanda-data/benthos/v4/public/service"
	"golang.org/x/sys/unix"
)

// cutOffSuffix names the file, beside an output file, that takes a line that was cut off.
const cutOffSuffix = ".cut-off"

// inUseAttribute is on a file while an output has it open, so it stays there if the run is killed.
const inUseAttribute = "user.rp-connect.writing"

// markInUse reports whether the mark was there already. It never is on a file system with no extended attributes.
func markInUse(file *os.File) bool {
	return errors.Is(unix.Fsetxattr(int(file.Fd()), inUseAttribute, []byte("1"), unix.XATTR_CREATE), unix.EEXIST)
}

func unmarkInUse(file *os.File) { _ = unix.Fremovexattr(int(file.Fd()), inUseAttribute) }

// finishLastRecord makes a file that is open for appending end with its delimiter.
//
// A last line without one is ordinary in a file that someone else wrote, so it is only ended. But if the last run
// never closed the file, or the line is JSON that stops in the middle, it was cut off. That line is moved to another file.
func finishLastRecord(file *os.File, delimiter []byte, log *service.Logger) error {
	info, err := file.Stat()
	if err != nil || !info.Mode().IsRegular() || len(delimiter) == 0 {
		return err
	}
	size, wasLeftOpen := info.Size(), markInUse(file)
	if size == 0 {
		return nil
	}
	ending := make([]byte, min(size, int64(len(delimiter))))
	if _, err := file.ReadAt(ending, size-int64(len(ending))); err != nil || bytes.Equal(ending, delimiter) {
		return err
	}

	if _, err := file.Write(delimiter); err != nil {
		return err
	}
	// An append waits for one that is under way. So if ours landed later, the line was another live writer's.
	offset, err := file.Seek(0, io.SeekCurrent)
	if err != nil || offset != size+int64(len(delimiter)) || string(delimiter) != "\n" {
		return err
	}
	start, err := startOfLine(file, size)
	if err != nil || !wasLeftOpen && !isCutOffJSON(io.NewSectionReader(file, start, size-start)) {
		return err
	}
	err = appendToFile(file.Name()+cutOffSuffix, io.NewSectionReader(file, start, offset-start), info.Mode())
	if err == nil {
		err = removeLastWritten(file, offset-start)
	}
	if err != nil {
		log.Warnf("A line of %s was cut off, and it could not be moved: %v", file.Name(), err)
	} else {
		log.Warnf("The last line of %s was cut off. It is now in %[1]s%s", file.Name(), cutOffSuffix)
	}
	return nil
}

// startOfLine returns the offset that follows the last newline before end, or 0.
func startOfLine(file io.ReaderAt, end int64) (int64, error) {
	buffer := make([]byte, readSize)
	for end > 0 {
		block := buffer[:min(end, readSize)]
		end -= int64(len(block))
		if _, err := file.ReadAt(block, end); err != nil {
			return 0, err
		}
		if i := bytes.LastIndexByte(block, '\n'); i >= 0 {
			return end + int64(i) + 1, nil
		}
	}
	return 0, nil
}

// isCutOffJSON reports whether a line is the valid start of an object or an array that it does not close.
func isCutOffJSON(line io.Reader) bool {
	decoder := jsontext.NewDecoder(line, lenientJSON...)
	kind := decoder.PeekKind()
	return (kind == '{' || kind == '[') && errors.Is(decoder.SkipValue(), io.ErrUnexpectedEOF)
}

func appendToFile(path string, content io.Reader, mode os.FileMode) error {
	file, err := os.OpenFile(path, os.O_CREATE|os.O_WRONLY|os.O_APPEND, mode.Perm())
	if err != nil {
		return err
	}
	_, err = io.Copy(file, content)
	return errors.Join(err, file.Sync(), file.Close())
}
