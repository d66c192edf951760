// Package logical names the value types that Python and Avro have and the engine lacks.
//
// Each is its own JSON text, so a message that holds one still encodes as users expect. Frames turn
// them into Python's types and back. An aware datetime is a time.Time, and a timedelta a time.Duration.
package logical

// Date is a datetime.date, as "2006-01-02".
type Date string

// TimeOfDay is a datetime.time, as "15:04:05" with up to six decimals.
type TimeOfDay string

// LocalDateTime is a naive datetime.datetime, as "2006-01-02T15:04:05" with up to six decimals.
type LocalDateTime string

// Decimal is a decimal.Decimal, with every digit.
type Decimal string

// UUID is a uuid.UUID, in its hyphenated form.
type UUID string

// NonFinite is a float that JSON has no number for, as "NaN", "Infinity" or "-Infinity".
type NonFinite string
