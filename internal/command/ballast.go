package command

import "runtime"

const (
	// heapBallast spaces out collections while the heap is small, as it mostly is. Its pages are never touched, and
	// unlike a higher GOGC it does not multiply the memory that large messages take.
	heapBallast = 16 << 20
	// stackBallast raises the average stack, which is the size that Go starts new ones at. The engine starts a
	// goroutine for every read, and in batches of one would spend a tenth of its time growing their stacks.
	stackBallast = 120 << 10
)

// holdBallast never returns.
func holdBallast() {
	heap := make([]byte, heapBallast)
	var stack [stackBallast]byte
	<-make(chan struct{})
	runtime.KeepAlive(heap)
	runtime.KeepAlive(&stack)
}
