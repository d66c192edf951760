package worker

import (
	"os"
	"runtime"
	"sync/atomic"
)

// Cores is how many CPUs the process may use. Unlike NumCPU, it heeds a container's limit.
var Cores = runtime.GOMAXPROCS(0)

var (
	threadCount      atomic.Int64
	isOversubscribed atomic.Bool
)

// countThread notes a worker's thread until the result is called. A thread that spins or runs Python keeps its P, so
// one for each core would leave the engine none, and every message would then pay for waking threads. With more Ps
// than cores the kernel shares the cores out, and a spinning thread offers its own to the others.
func countThread() (ended func()) {
	if threadCount.Add(1) >= int64(Cores) && Cores > 1 && os.Getenv("GOMAXPROCS") == "" && !isOversubscribed.Swap(true) {
		runtime.GOMAXPROCS(Cores + 2)
	}
	return func() { threadCount.Add(-1) }
}

func offerCore() {
	if isOversubscribed.Load() {
		yieldThread()
	}
}
