package files

import "golang.org/x/sys/unix"

// unsentBytes counts what was written to a socket, and has not yet reached its peer.
func unsentBytes(socket int) (int, error) { return unix.IoctlGetInt(socket, unix.SIOCOUTQ) }
