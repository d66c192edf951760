package cpython

import "unsafe"

const (
	keywordLockPermits = 4096 // More threads than will ever want the lock at once.
	runtimeWordsToScan = 8192 // The lock lies early in _PyRuntime, which is seven times this size.
)

// keywordParser is _PyArg_Parser in 3.12, followed by the empty list of keywords that it points to.
type keywordParser struct {
	_          [2]uintptr
	keywords   uintptr
	_          [6]uintptr
	noKeywords uintptr
}

// openKeywordLock cures a deadlock in Python 3.12, and needs the main GIL.
//
// At a native function's first call with keywords, 3.12 takes a process-wide lock, and in a sub-interpreter then waits
// for the main GIL. Another thread may wait for that lock while it holds that GIL. The lock is a semaphore on Linux, so
// we give it so many permits that nobody waits. Two threads may then set up one function, but they write equal values,
// and the list that the lock also guards is read only when Python is finalised, which we never do.
//
// The lock's offset differs between builds, so it is found as the word before the head of that list.
func openKeywordLock() {
	address := api.rawCalloc.call(1, unsafe.Sizeof(keywordParser{}))
	parser := pointer[keywordParser](address)
	parser.keywords = address + unsafe.Offsetof(parser.noKeywords)
	api.unpackKeywords.call(0, 0, 0, 0, address, 0, 0, 0, parser.keywords) // Which puts it at the head.
	words := pointer[[runtimeWordsToScan]uintptr](uintptr(api.runtimeState))
	for i := 1; i < len(words); i++ {
		if words[i] == address {
			for range keywordLockPermits {
				api.releaseLock.call(words[i-1])
			}
			return
		}
	}
}
