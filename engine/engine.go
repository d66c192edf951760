// Package engine is for a Connect build of your own.
package engine

import "github.com/rp-connect-python/rp-connect-python/internal/replay"

// Repair keeps the engine from losing rejected messages. It covers the components registered so far, so call it at the
// start of main, before any stream is made or the global environment is cloned. Later calls do nothing.
func Repair() { replay.RepairEngine() }
