package amqp

import (
	"encoding/json"
	"fmt"
	"reflect"
	"strings"
	"time"

	amqp091 "github.com/rabbitmq/amqp091-go"
	"github.com/redpanda-data/benthos/v4/public/bloblang"
	"github.com/redpanda-data/benthos/v4/public/service"
)

// maxShortString is AMQP's limit on names, keys and properties. Passing it would cost the whole connection.
const maxShortString = 255

// headerCC lists further routing keys. The broker leaves it on a message, and would act on it again if it were passed on.
const headerCC = "CC"

// The broker adds these headers to describe one delivery, so they would be untrue of a message that is passed on.
const (
	headerDeliveryCount = "x-delivery-count"
	headerAcquiredCount = "x-acquired-count"
	headerStreamOffset  = "x-stream-offset"
)

func describesDelivery(name string) bool {
	return properties[name] != nil || name == headerDeliveryCount || name == headerAcquiredCount || name == headerStreamOffset
}

// properties gives the metadata that describes a delivery, with nil for what is unset.
// No header may set these names, and they are never sent as headers.
var properties = map[string]func(*amqp091.Delivery) any{
	"amqp_app_id":           func(d *amqp091.Delivery) any { return ifSet(d.AppId) },
	"amqp_cc":               func(d *amqp091.Delivery) any { return engineValue(d.Headers[headerCC]) },
	"amqp_consumer_tag":     func(d *amqp091.Delivery) any { return d.ConsumerTag },
	"amqp_content_encoding": func(d *amqp091.Delivery) any { return ifSet(d.ContentEncoding) },
	"amqp_content_type":     func(d *amqp091.Delivery) any { return ifSet(d.ContentType) },
	"amqp_correlation_id":   func(d *amqp091.Delivery) any { return ifSet(d.CorrelationId) },
	"amqp_delivery_mode":    func(d *amqp091.Delivery) any { return ifSet(int64(d.DeliveryMode)) },
	"amqp_delivery_tag":     func(d *amqp091.Delivery) any { return int64(d.DeliveryTag) },
	"amqp_exchange":         func(d *amqp091.Delivery) any { return d.Exchange },
	"amqp_expiration":       func(d *amqp091.Delivery) any { return ifSet(d.Expiration) },
	"amqp_message_id":       func(d *amqp091.Delivery) any { return ifSet(d.MessageId) },
	"amqp_priority":         func(d *amqp091.Delivery) any { return ifSet(int64(d.Priority)) },
	"amqp_redelivered":      func(d *amqp091.Delivery) any { return d.Redelivered },
	"amqp_reply_to":         func(d *amqp091.Delivery) any { return ifSet(d.ReplyTo) },
	"amqp_routing_key":      func(d *amqp091.Delivery) any { return d.RoutingKey },
	"amqp_timestamp":        func(d *amqp091.Delivery) any { return ifSet(d.Timestamp.UTC()) },
	"amqp_type":             func(d *amqp091.Delivery) any { return ifSet(d.Type) },
	"amqp_user_id":          func(d *amqp091.Delivery) any { return ifSet(d.UserId) },
}

func ifSet[T comparable](value T) any {
	var zero T
	if value == zero {
		return nil
	}
	return value
}

func messageFromDelivery(d *amqp091.Delivery) *service.Message {
	msg := service.NewMessage(d.Body)
	for name, value := range d.Headers {
		if properties[name] == nil && name != headerCC {
			msg.MetaSetMut(name, engineValue(value))
		}
	}
	for name, read := range properties {
		if value := read(d); value != nil {
			msg.MetaSetMut(name, value)
		}
	}
	return msg
}

// engineValue turns a header's value into one of the types that the engine works with.
func engineValue(value any) any {
	switch v := value.(type) {
	case amqp091.Table:
		object := make(map[string]any, len(v))
		for name, field := range v {
			object[name] = engineValue(field)
		}
		return object
	case []any:
		array := make([]any, len(v))
		for i, item := range v {
			array[i] = engineValue(item)
		}
		return array
	case int8, int16, int32:
		return reflect.ValueOf(v).Int()
	case uint8, uint16, uint32:
		return int64(reflect.ValueOf(v).Uint())
	case float32:
		return float64(v)
	case amqp091.Decimal:
		return json.Number(fmt.Sprintf("%de-%d", v.Value, v.Scale))
	case time.Time:
		return v.UTC()
	default:
		return value
	}
}

// setTableField stores an engine value in an AMQP table, and returns the bytes that it takes on the wire.
func setTableField(table amqp091.Table, name string, value any) (size int, err error) {
	if len(name) > maxShortString {
		return 0, fmt.Errorf("the name %.40q... has %d bytes, and AMQP allows %d", name, len(name), maxShortString)
	}
	table[name], size, err = wireValue(value)
	return 1 + len(name) + size, err
}

func wireValue(value any) (wire any, size int, err error) {
	const lengthPrefixed, fixedWidth = 5, 9 // With the type's byte.
	switch v := value.(type) {
	case string:
		return v, lengthPrefixed + len(v), nil
	case []byte:
		return v, lengthPrefixed + len(v), nil
	case nil, bool, int64, float64:
		return v, fixedWidth, nil
	case time.Time:
		return time.Unix(v.Unix(), 0), fixedWidth, nil
	case int, int8, int16, int32, uint, uint8, uint16, uint32, uint64, float32:
		// The library would cut an int to 32 bits.
		return wireValue(json.Number(fmt.Sprint(v)))
	case json.Number:
		if n, err := v.Int64(); err == nil {
			return n, fixedWidth, nil
		}
		if f, err := v.Float64(); err == nil && strings.ContainsAny(v.String(), ".eE") {
			return f, fixedWidth, nil
		}
		return wireValue(v.String()) // An integer past 64 bits keeps its digits as text.
	case map[string]any:
		table, size := make(amqp091.Table, len(v)), lengthPrefixed
		for name, field := range v {
			n, err := setTableField(table, name, field)
			if err != nil {
				return nil, 0, err
			}
			size += n
		}
		return table, size, nil
	case []any:
		array, size := make([]any, len(v)), lengthPrefixed
		for i, item := range v {
			var n int
			if array[i], n, err = wireValue(item); err != nil {
				return nil, 0, err
			}
			size += n
		}
		return array, size, nil
	default:
		return wireValue(bloblang.ValueToString(v))
	}
}
