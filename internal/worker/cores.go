package worker

import (
	"os"
	"runtime"
	"sync/atomic"
)

// Cores is how many CPUs the process may use. Unlike NumCPU, it heeds a container's limit.
var Cores = runtime.GOMAXPROCS(0)

// roomyProcs is a P each for an input's, a pipeline's and an output's thread, and one for the engine.
const roomyProcs = 4

var isOversubscribed atomic.Bool

// MakeRoom is for a stream whose output has a thread too. A thread that spins or runs Python keeps its P, so on a
// small machine two of them leave the engine none, and every message then pays for waking threads. With more Ps than
// cores the kernel shares the cores out, and a spinning thread offers its own to the others.
func MakeRoom() {
	if Cores > 1 && Cores < roomyProcs && os.Getenv("GOMAXPROCS") == "" && !isOversubscribed.Swap(true) {
		runtime.GOMAXPROCS(roomyProcs)
	}
}

func offerCore() {
	if isOversubscribed.Load() {
		yieldThread()
	}
}
