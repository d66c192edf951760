// Package delivery decides what becomes of each message between an input and an output: it replays what is rejected,
// applies `on_error` to what fails, keeps the order, and drains the inputs when a stream stops.
//
// It does not rely on the engine to say which messages a rejection is about. Instead:
//
//   - A source stands after each input. It keeps every message as it was read, in an origin, and sends on a copy whose
//     context leads back to that origin. A message that is made of several leads back to all of them.
//   - A guard stands before each output that writes. It keeps flagged messages back, and records each rejection on the
//     origins of the rejected message.
//   - The error that travels back through the engine says only that something was rejected. The source then replays the
//     origins that have a record, or the whole batch if none has.
//
// A buffer, a `fallback` and a broker that retries track their batches in the same way, so an origin may have origins of
// its own. Those at the top, which have none, are roots.
package delivery
