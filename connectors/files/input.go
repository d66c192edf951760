package files

import (
	"context"
	"errors"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/rp-connect-python/rp-connect-python/internal/delivery"
)

// This file holds what the `file`, `csv` and `stdin` inputs share.

const (
	fieldScanner   = "scanner"
	fieldMaxBuffer = "max_buffer"
)

// scannerFields returns the fields that readScanner reads.
func scannerFields() []*service.ConfigField {
	scanner := service.NewScannerField(fieldScanner).
		Description("How the bytes are split into messages. `rp-connect-python list scanners` names the choices.").
		Default(map[string]any{"lines": map[string]any{}}).Example(map[string]any{"csv": map[string]any{}}).Optional()
	return append([]*service.ConfigField{scanner}, codecFields()...)
}

func readScanner(conf *service.ParsedConfig) (opener, error) {
	if conf.Contains(fieldCodec) {
		format, err := readCodec(conf)
		return openerOf(format.Create), err
	}
	creator, err := conf.FieldScanner(fieldScanner)
	if err != nil {
		return nil, err
	}
	return openerOf(creator.Create), nil
}

func replayField() *service.ConfigField {
	return service.NewBoolField(service.AutoRetryNacksToggleFieldName).
		Description("Whether a message that the output rejects is sent again until it is delivered. If not, it is dropped.").
		Default(true).Example(false)
}

// adopt hands an input to delivery. drain is nil if the input reads only regular files, which a later run can read again.
func adopt(
	input service.BatchInput, conf *service.ParsedConfig, resources *service.Resources, drain func(),
) (service.BatchInput, error) {
	replay, err := conf.FieldBool(service.AutoRetryNacksToggleFieldName)
	if err != nil {
		return nil, err
	}
	rules := delivery.Rules{Replay: replay, Rewinds: drain == nil, ReadsLines: true, Place: placeOf, Drain: drain}
	return delivery.Adopt(input, resources, rules), nil
}

// inputError returns what ReadBatch reports for an error of its last source.
func inputError(err error) error {
	switch {
	case isCleanEnd(err), errors.Is(err, errDrained):
		return service.ErrEndOfInput
	case isContextError(err):
		return err
	}
	return delivery.Fatal(err)
}

func isContextError(err error) bool {
	return errors.Is(err, context.Canceled) || errors.Is(err, context.DeadlineExceeded)
}
