"""A child's half of the memory that it shares with its host. See internal/worker/mailbox.go."""

from __future__ import annotations

import mmap
import os
import struct
from binascii import crc32

_HEADER = struct.Struct("=IIII")  # A frame's number, a note, its size and its checksum.
_FIELDS = struct.Struct("=III")  # Those after the number.
_START = _HEADER.size
_LOOKS = range(40)  # About a microsecond, which is what the caller then spends on system calls.


class Mailbox:
    def __init__(self, descriptor: int) -> None:
        self._memory = mmap.mmap(descriptor, 0)
        os.close(descriptor)
        self._words = memoryview(self._memory).cast("I")
        self._box_size = len(self._memory) // 2
        self._number = 0

    def take(self) -> tuple[int, bytes] | None:
        """Look for a moment for a new request, and return its note and its frame."""
        words, last = self._words, self._number
        for _ in _LOOKS:
            if words[0] != last:
                number, note, size, checksum = _HEADER.unpack_from(self._memory)
                frame = self._memory[_START : _START + size]
                if crc32(frame, number) == checksum:
                    self._number = number
                    return note, frame
        return None

    def send(self, note: int, frame: bytes) -> None:
        """Post the reply to the request last taken. One that is too large is posted empty, for the host to ask for."""
        memory, box, size = self._memory, self._box_size, len(frame)
        if size > box - _START:
            frame, size = b"", 0
        memory[box + _START : box + _START + size] = frame
        _FIELDS.pack_into(memory, box + 4, note, size, crc32(frame, self._number))
        self._words[box // 4] = self._number
