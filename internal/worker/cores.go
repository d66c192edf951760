package worker

import (
	"os"
	"runtime"
	"sync"
	"sync/atomic"
	"time"
)

// Cores is how many CPUs the process may use. Unlike NumCPU, it heeds a container's limit.
var Cores = runtime.GOMAXPROCS(0)

// loanPeriod is how often a lent core is asked for. Each change of GOMAXPROCS stops the world for a moment.
const loanPeriod = 10 * time.Millisecond

var (
	mayChangeProcs = Cores > 1 && os.Getenv("GOMAXPROCS") == ""

	changingProcs    sync.Mutex
	threadCount      atomic.Int64
	lentCores        atomic.Int64
	isOversubscribed atomic.Bool
)

// countThread notes a worker's thread until the result is called. A thread that spins or runs Python keeps its P, so
// one for each core would leave the engine none, and every message would then pay for waking threads. With more Ps
// than cores the kernel shares the cores out, and a spinning thread offers its own to the others.
func countThread() (ended func()) {
	if threadCount.Add(1) >= int64(Cores) && mayChangeProcs && !isOversubscribed.Swap(true) {
		updateProcs()
	}
	return func() { threadCount.Add(-1) }
}

func offerCore() {
	if isOversubscribed.Load() {
		yieldThread()
	}
}

// loan keeps Go off one core while a child spins on it. Else Go would run a thread there too, and the two would spend
// their time switching. The engine always keeps a core.
type loan struct{ isHeld, wasUsed atomic.Bool }

// renew asks for the core for another loanPeriod or so.
func (l *loan) renew() {
	l.wasUsed.Store(true)
	if l.isHeld.Load() || !mayChangeProcs || coresForEngine() < 2 {
		return
	}
	l.isHeld.Store(true)
	lentCores.Add(1)
	go func() {
		for updateProcs(); l.wasUsed.Swap(false) && coresForEngine() > 0; {
			time.Sleep(loanPeriod)
		}
		lentCores.Add(-1)
		updateProcs()
		l.isHeld.Store(false)
	}()
}

func coresForEngine() int { return Cores - int(threadCount.Load()+lentCores.Load()) }

func updateProcs() {
	changingProcs.Lock()
	defer changingProcs.Unlock()
	if isOversubscribed.Load() {
		runtime.GOMAXPROCS(Cores + 2)
	} else {
		runtime.GOMAXPROCS(max(Cores-int(lentCores.Load()), 1))
	}
}
