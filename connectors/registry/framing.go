package registry

import (
	"fmt"

	"github.com/redpanda-data/benthos/v4/public/service"
	"github.com/twmb/franz-go/pkg/sr"
)

// idHeader names the header in which Confluent's serialisers can put a schema's id, leaving the record bare.
func idHeader(onKey bool) string {
	if onKey {
		return "__key_schema_id"
	}
	return "__value_schema_id"
}

// unframe returns a record's schema id and its Avro bytes. As for Confluent's deserialisers, a header comes first.
func unframe(msg *service.Message, onKey bool, data []byte) (id schemaID, body []byte, err error) {
	header, found := msg.MetaGetMut(idHeader(onKey))
	if repeated, ok := header.([]any); ok && len(repeated) > 0 {
		header = repeated[len(repeated)-1] // Each serialiser adds its own after those that were forwarded.
	}
	if !found || header == nil {
		if id.number, id.guid, body, err = new(sr.ConfluentHeader).DecodeIDOrGUID(data); err != nil {
			err = fmt.Errorf("expected a zero byte and a schema id, got %.8q", data)
		}
		return id, body, err
	}
	framed, _ := asBytes(header)
	if id.number, id.guid, _, err = new(sr.ConfluentHeader).DecodeIDOrGUID(framed); err != nil {
		err = fmt.Errorf("expected a schema id or GUID in the header %s, got %.20q", idHeader(onKey), framed)
	}
	return id, data, err
}

// dropIDHeader removes a header that no longer describes the message. If it were forwarded, readers would trust it.
func dropIDHeader(msg *service.Message, onKey bool) {
	if _, found := msg.MetaGetMut(idHeader(onKey)); found { // Deleting copies shared metadata, even if the key is absent.
		msg.MetaDelete(idHeader(onKey))
	}
}
