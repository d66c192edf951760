// Package engine is for a Connect build of your own.
package engine

import (
	"github.com/rp-connect-python/rp-connect-python/internal/delivery"
	"github.com/rp-connect-python/rp-connect-python/internal/series"
)

// Repair keeps the engine from losing rejected messages, and bounds its metrics. It covers the components registered so
// far, so call it at the start of main, before any stream is made or the global environment is cloned.
// Later calls do nothing.
//
// It panics unless the engine is the version in rp-connect-python's go.mod.
func Repair() {
	if err := delivery.Install(); err != nil {
		panic(err)
	}
	series.Install()
}
