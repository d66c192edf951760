"""Writing a file so that neither a failure nor a crash loses anything."""

import fcntl
import json
import logging
import os
import stat
import weakref
import zlib
from pathlib import Path

from rp_connect.pipeline._errors import SinkError
from rp_connect.pipeline._files.compression import Uncompressed

logger = logging.getLogger("rp_connect.pipeline")

_BUFFER_BYTES = 1 << 18


class OutputFile:
    """A body that grows, and a footer (the `]` of a JSON array) that stays behind it."""

    def __init__(self, path: Path, descriptor: int, form: Uncompressed, durable: bool) -> None:
        self.path = path
        self.size = 0
        """The bytes of the body that are in the file."""
        self.footer = b""
        self._stored_footer = b""
        self._descriptor = descriptor
        self._form = form
        self._durable = durable
        self._buffer = bytearray()
        self._close = weakref.finalize(self, os.close, descriptor)

    def write(self, data: bytes) -> None:
        """Add to the body."""
        self._buffer += data
        if len(self._buffer) >= _BUFFER_BYTES:
            self._spill()

    def flush(self) -> None:
        """Make all that was written readable at the path."""
        self._spill()
        if self._durable:
            os.fsync(self._descriptor)

    def close(self, failed: bool) -> None:
        """Keep the file, or after a failure, put back what was there."""
        self._close()

    def _spill(self) -> None:
        body = self._take_buffer()
        os.lseek(self._descriptor, self.size, os.SEEK_SET)
        _write_all(self._descriptor, body + self._stored_footer)
        self.size += len(body)

    def _take_buffer(self) -> bytes:
        body, self._stored_footer = self._form.pack(bytes(self._buffer), self.footer)
        self._buffer.clear()
        return body

    def _cut(self, size: int, footer: bytes) -> None:
        os.ftruncate(self._descriptor, size)
        os.pwrite(self._descriptor, footer, size)


class Device(OutputFile):
    """A pipe or a terminal, such as /dev/stdout, where nothing can be taken back."""

    def __init__(self, path: Path, form: Uncompressed) -> None:
        super().__init__(path, os.open(path, os.O_WRONLY | os.O_APPEND), form, durable=False)

    def close(self, failed: bool) -> None:
        if not failed:
            _write_all(self._descriptor, self._stored_footer)
        super().close(failed)

    def _spill(self) -> None:
        _write_all(self._descriptor, self._take_buffer())


class Replacement(OutputFile):
    """A new file that takes the path at the first flush. If `reversible`, the old one is kept until `close`."""

    def __init__(self, path: Path, form: Uncompressed, durable: bool, reversible: bool) -> None:
        self._draft = path.with_name(f".{path.name[:100]}.{os.urandom(4).hex()}.tmp")
        self._earlier = self._draft.with_suffix(".old") if reversible else None
        self._published = False
        mode = 0o666
        if exists := path.exists():
            os.close(os.open(path, os.O_WRONLY))  # A file that may not be written is not replaced either.
            mode = stat.S_IMODE(path.stat().st_mode)
        super().__init__(path, os.open(self._draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), form, durable)
        self._remove_draft = weakref.finalize(self, self._draft.unlink, missing_ok=True)
        if exists:
            os.fchmod(self._descriptor, mode)

    def flush(self) -> None:
        super().flush()
        if not self._published:
            if self._earlier and self.path.exists():
                self.path.replace(self._earlier)
            self._draft.replace(self.path)
            self._published = True

    def close(self, failed: bool) -> None:
        super().close(failed)
        self._remove_draft()
        if self._earlier is None or not self._earlier.exists():
            return
        if not failed:
            self._earlier.unlink()
            return
        if self._published:
            partial = self.path.replace(self.path.with_name(f"{self.path.name}.partial"))
            logger.warning("the run failed, so %s is as it was before; what the run wrote is in %s", self.path, partial)
        self._earlier.replace(self.path)


class Continuation(OutputFile):
    """An existing file, appended to.

    A hidden file beside it says how much was flushed. If that is still there at the start, the last run was killed,
    and what follows that point was never acknowledged and may stop in the middle of a record.
    """

    def __init__(self, path: Path, form: Uncompressed, durable: bool, keep_on_failure: bool) -> None:
        super().__init__(path, os.open(path, os.O_RDWR | os.O_CREAT, 0o666), form, durable)
        try:
            fcntl.flock(self._descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            self._close()
            raise SinkError(f"{path} is being written by another run: give each its own file") from None
        self._keep_on_failure = keep_on_failure
        self._note = path.with_name(f".{path.name[:200]}.flushed")
        self._recover()
        self.size = os.fstat(self._descriptor).st_size
        self._at_start = self._flushed = (self.size, b"")

    def tail(self) -> bytes:
        """Return the end of the content that the file has at the start."""
        return self._form.unpack_tail(self.path, self._stored_tail())

    def begin(self, old_footer: bytes) -> None:
        """Start writing, over the footer with which the file ends."""
        old_footer = self._form.find_footer(self.path, self._stored_tail(), old_footer)
        self.size -= len(old_footer)
        self._at_start = (self.size, old_footer)
        self._cut(*self._at_start)
        self._write_note(old_footer)

    def flush(self) -> None:
        super().flush()
        os.ftruncate(self._descriptor, self.size + len(self._stored_footer))
        self._write_note(self._stored_footer)

    def close(self, failed: bool) -> None:
        if failed:
            self._cut(*(self._flushed if self._keep_on_failure else self._at_start))
        self._note.unlink(missing_ok=True)
        super().close(failed)

    def _stored_tail(self, count: int = 4096) -> bytes:
        return os.pread(self._descriptor, min(count, self.size), max(self.size - count, 0))

    def _write_note(self, footer: bytes) -> None:
        self._flushed = (self.size, footer)
        note = json.dumps({"size": self.size, "crc": zlib.crc32(self._stored_tail()), "footer": footer.hex()})
        with open(os.open(self._note, os.O_WRONLY | os.O_CREAT, 0o666), "w", encoding="ascii") as file:
            file.write(note.ljust(256))
            file.flush()
            if self._durable:
                os.fsync(file)

    def _recover(self) -> None:
        try:
            note = json.loads(self._note.read_bytes())
        except (FileNotFoundError, ValueError):
            return
        self.size = note["size"]
        # Otherwise the file has been replaced since.
        if self.size <= os.fstat(self._descriptor).st_size and zlib.crc32(self._stored_tail()) == note["crc"]:
            self._cut(self.size, bytes.fromhex(note["footer"]))


def _write_all(descriptor: int, data: bytes) -> None:
    written = os.write(descriptor, data)
    while written < len(data):
        written += os.write(descriptor, data[written:])
