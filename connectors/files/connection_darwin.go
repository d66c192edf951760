package files

import "golang.org/x/sys/unix"

// unsentBytes counts what was written to a socket, and has not yet reached its peer.
func unsentBytes(socket int) (int, error) {
	return unix.GetsockoptInt(socket, unix.SOL_SOCKET, unix.SO_NWRITE)
}
