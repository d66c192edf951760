"""Sinks that write a file."""

import codecs
import os
from pathlib import Path

from rp_connect.pipeline._context import PipelineContext
from rp_connect.pipeline._errors import ConfigurationError, SinkError, require_at_least
from rp_connect.pipeline._files.compression import compression_of
from rp_connect.pipeline._files.output import Continuation, Device, OutputFile, Replacement
from rp_connect.pipeline._files.text import require_encoding
from rp_connect.pipeline._parts import BaseSink, Records, Run


class FileSink(BaseSink):
    """A file, whose folders are created. It is compressed if its name ends with `.gz`.

    It is replaced, unless `append` is true, or is not given and the source resumes where its last run stopped.
    """

    def __init__(self, path: str | os.PathLike[str], encoding: str, append: bool | None) -> None:
        require_encoding(encoding)
        self.path = Path(path).expanduser()
        self.encoding = encoding
        self.append = append
        self._form = compression_of(self.path)
        self._is_utf8 = codecs.lookup(encoding).name == "utf-8"
        self._byte_order_mark = "".encode(encoding)
        self._file: OutputFile | None = None

    async def open_part(self, run: Run) -> None:
        if run.shared.setdefault(self.path.resolve(), self) is not self and not self._is_device():
            raise ConfigurationError(f"two sinks write to {self.path}")
        read = getattr(run.source, "path", None)
        if self.append and isinstance(read, Path) and read.resolve() == self.path.resolve():
            raise ConfigurationError(f"{self.path} cannot be appended to while it is read")
        self._open(run)

    async def write_list(self, records: Records, ctx: PipelineContext) -> None:
        self._write(self._file or self._open(None), records)

    async def flush(self, ctx: PipelineContext) -> None:
        """Make the file complete and readable as it stands."""
        (self._file or self._open(None)).flush()

    async def close_part(self, failed: bool) -> None:
        file, self._file = self._file, None
        if file:
            file.close(failed)

    def _begin(self, file: OutputFile) -> None:
        """Start a new file."""

    def _resume(self, file: Continuation, tail: bytes) -> None:
        """Go on with a file whose content ends with `tail`."""
        file.begin(b"")
        if tail != self._byte_order_mark and not tail.endswith(newline := self._encoded("\n")):
            file.write(newline)

    def _write(self, file: OutputFile, records: Records) -> None:
        raise NotImplementedError

    def _encoded(self, text: str) -> bytes:
        try:
            return text.encode(self.encoding)[len(self._byte_order_mark) :]
        except UnicodeEncodeError as error:
            cause = f"{self.encoding} has no {text[error.start]!r}"
            raise SinkError(f"cannot write {self.path}: {cause}", {"path": str(self.path)}) from error

    def _transcoded(self, utf8: bytes) -> bytes:
        return utf8 if self._is_utf8 else self._encoded(utf8.decode())

    def _is_device(self) -> bool:
        return self.path.exists() and (not self.path.is_file() or str(self.path).startswith(("/dev/std", "/dev/fd/")))

    def _open(self, run: Run | None) -> OutputFile:
        resumes = run is not None and run.source.resumes
        durable = run is not None and run.source.acknowledges
        path = self.path.resolve()
        file: OutputFile
        try:
            if self._is_device():
                file = Device(self.path, self._form())
            else:
                path.parent.mkdir(parents=True, exist_ok=True)
                if resumes if self.append is None else self.append:
                    file = Continuation(path, self._form(), durable, keep_on_failure=resumes)
                else:
                    file = Replacement(path, self._form(), durable, reversible=run is not None)
        except OSError as error:
            raise SinkError(f"cannot write {self.path}: {error.strerror}", {"path": str(self.path)}) from error
        self._file = file
        if isinstance(file, Continuation):
            if file.size and (tail := file.tail()):
                self._resume(file, tail)
                return file
            file.begin(b"")
        file.write(self._byte_order_mark)
        self._begin(file)
        return file


class JSONLSink(FileSink):
    """JSON Lines: a record on each line."""

    def __init__(self, path: str | os.PathLike[str], encoding: str = "utf-8", *, append: bool | None = None) -> None:
        super().__init__(path, encoding, append)

    def _write(self, file: OutputFile, records: Records) -> None:
        from rp_connect._runtime.values import fast_encode
        from rp_connect.pipeline._json import to_json

        try:
            lines = b"\n".join(map(fast_encode, records))
        except Exception:
            lines = b"\n".join(map(to_json, records))
        file.write(self._transcoded(lines + b"\n"))


class JSONSink(FileSink):
    """One JSON array, streamed. With `indent=None` it is compact."""

    def __init__(
        self,
        path: str | os.PathLike[str],
        encoding: str = "utf-8",
        indent: int | None = 2,
        *,
        append: bool | None = None,
    ) -> None:
        require_at_least(0, indent=indent or 0)
        super().__init__(path, encoding, append)
        self.indent = indent
        self._empty = True

    def _begin(self, file: OutputFile) -> None:
        self._empty = True
        file.write(self._encoded("["))
        file.footer = self._encoded("]\n")

    def _resume(self, file: Continuation, tail: bytes) -> None:
        text = tail.decode(self.encoding, "ignore")
        if not text.rstrip().endswith("]"):
            raise SinkError(f"cannot append to {self.path}, which does not end a JSON array")
        body = text.rstrip()[:-1].rstrip()
        self._empty = body.endswith("[")
        file.footer = self._encoded(text[len(body) :])
        file.begin(file.footer)

    def _write(self, file: OutputFile, records: Records) -> None:
        import msgspec.json

        from rp_connect.pipeline._json import to_json

        try:
            array = to_json(records)
        except (TypeError, ValueError):
            # So that the error's path starts at the record.
            array = b"[%b]" % b",".join(map(to_json, records))
        if self.indent:
            try:
                items = msgspec.json.format(array, indent=self.indent)[1:-2]
            except msgspec.DecodeError:  # A lone surrogate: valid, but left on one line.
                items = b"\n" + array[1:-1]
        else:
            items = array[1:-1]
        file.footer = self._encoded("\n]\n" if self.indent else "]\n")
        file.write(self._transcoded(items if self._empty else b"," + items))
        self._empty = False
