package files

import (
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/redpanda-data/benthos/v4/public/bloblang"
)

func TestACompressedFileThatIsCutOffNeverEndsCleanlyWithLinesMissing(t *testing.T) {
	const count = 200
	var text strings.Builder
	for i := range count {
		fmt.Fprintln(&text, i*i)
	}
	for _, algorithm := range []string{"gzip", "pgzip", "zlib", "flate", "lz4"} {
		mapping, err := bloblang.Parse(fmt.Sprintf("root = this.compress(%q).string()", algorithm))
		if err != nil {
			t.Fatal(err)
		}
		result, err := mapping.Query(text.String())
		if err != nil {
			t.Fatal(err)
		}
		compressed := result.(string)
		open := openerOf(newScanner(t, "decompress: {into: {lines: {}}, algorithm: "+algorithm+"}").Create)
		for end := 1; end <= len(compressed); end++ {
			if end > 30 && end < len(compressed)-30 && end%50 != 0 {
				continue // The headers and the trailers have the special cases.
			}
			source := &scanSource{open: open, content: io.NopCloser(strings.NewReader(compressed[:end]))}
			batch, err := source.scan()
			for ; err == nil; batch, err = source.scan() {
				if want := fmt.Sprint((source.items - 1) * (source.items - 1)); contents(batch)[0] != want {
					t.Errorf("%s, %d bytes: got %q, want %s", algorithm, end, contents(batch), want)
				}
			}
			source.close()
			if isClean := isCleanEnd(err); (isClean && source.items < count) || (!isClean && end == len(compressed)) {
				t.Errorf("%s, %d of %d bytes: %d lines, then %v", algorithm, end, len(compressed), source.items, err)
			}
		}
	}
}
