package worker

import "github.com/rp-connect-python/rp-connect-python/internal/frame"

// Facts are what Python learns of the user's code by reading it. They come in the reply to "open".
type Facts struct {
	needs                                  frame.Needs
	readsFlag, makesRows, parses, connects bool
}

func factsFrom(opened any) Facts {
	fields, _ := opened.(map[string]any)
	needs := frame.Needs{
		Value: fields["value"] == true, Content: fields["content"] == true,
		Metadata: fields["metadata"] == true, Errors: fields["errors"] == true,
	}
	keys, _ := fields["keys"].([]any)
	for i := range keys {
		needs.Keys = append(needs.Keys, frame.Item[string](keys, i))
	}
	return Facts{
		needs: needs, readsFlag: fields["reads_flag"] == true, makesRows: fields["makes_rows"] == true,
		parses: fields["parses"] == true, connects: fields["connects"] == true,
	}
}

// ReadsFlag reports whether the code looks at a message's error flag. It is false when that is in doubt.
func (f *Facts) ReadsFlag() bool { return f.readsFlag }

// MakesRows reports whether a `batch: true` processor may replace its batch with new messages.
func (f *Facts) MakesRows() bool { return f.makesRows }

// ParsesEveryMessage reports whether the code takes messages as values, and never asks for their bytes.
func (f *Facts) ParsesEveryMessage() bool { return f.parses }
