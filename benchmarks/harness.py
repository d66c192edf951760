"""Times two programs in turn, and checks that they did the same work.

To add a row, put it in the list `ROWS` of a module in benchmarks/rows/:

    def sort(bench: Bench) -> Result:
        count = bench.size(1_000_000)
        return bench.compare(lambda: bench.run([...ours...]), lambda: bench.run([...theirs...]), count)

    ROWS = [Row("sort", "Sort a file", "GNU sort", sort, must=1, aim=2)]

Every module is imported on every run, so only the programs that are timed should import a rival.
"""

import contextlib
import statistics
import subprocess
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import msgspec
import psutil

from rp_connect._binary import engine_env

ROOT = Path(__file__).parent.parent


class BenchmarkError(Exception):
    """A program failed, or the two sides did different work."""


@dataclass(frozen=True)
class Run:
    """One run of one side. Use `dataclasses.replace` to give it the output in a form that can be compared."""

    seconds: float
    output: object = None
    peak_mib: float | None = None


@dataclass(frozen=True)
class Result:
    value: float
    detail: str = ""


@dataclass(frozen=True)
class Row:
    name: str
    work: str
    against: str
    measure: Callable[["Bench"], Result]
    must: float | None = None
    aim: float | None = None
    unit: str = "×"
    lower_is_better: bool = False

    def misses(self, value: float) -> bool:
        return self.must is not None and (value > self.must if self.lower_is_better else value < self.must)


@dataclass
class Bench:
    """What a row is measured with."""

    folder: Path  # Scratch space, shared by all rows so that data is made once.
    pairs: int = 5
    scale: float = 1
    checking: bool = False  # True during the untimed first pair of `compare`.

    def size(self, count: int) -> int:
        """Scale a number of messages as the command line asks."""
        return max(1, round(count * self.scale))

    def run(self, command: Sequence[str | Path], *, watch_memory: bool = False, quiet: bool = False) -> Run:
        """Time a program from its start to its exit. Its output is the bytes of its standard output.

        It must exit with 0 and, if `quiet`, write nothing to standard error.
        """
        with tempfile.TemporaryFile() as stdout, tempfile.TemporaryFile() as stderr:
            start = time.perf_counter()
            process = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=stdout, stderr=stderr, cwd=ROOT, env=engine_env()
            )
            try:
                peak = _watch_memory(process) if watch_memory or self.checking else None
                code = process.wait()
                seconds = time.perf_counter() - start
            finally:
                process.kill()
            stdout.seek(0)
            stderr.seek(0)
            errors = stderr.read(4000).decode(errors="replace")
            if code or (quiet and errors):
                raise BenchmarkError(f"{' '.join(map(str, command))} exited with {code}:\n{errors}")
            return Run(seconds, stdout.read(), peak)

    def compare(self, ours: Callable[[], Run], theirs: Callable[[], Run], count: int) -> Result:
        """Return how many times faster `ours` handles `count` messages: the median over the pairs.

        An untimed pair goes first. It warms caches, has its memory watched, and must give some output.
        The two outputs of every pair must be equal.
        """
        self.checking = True
        try:
            first = _matching(ours(), theirs())
        finally:
            self.checking = False
        if not first[0].output:
            raise BenchmarkError("there was no output to compare")
        peaks = [run.peak_mib for run in first]
        del first

        times = [[run.seconds for run in _matching(ours(), theirs())] for _ in range(self.pairs)]
        ratios = [their_time / our_time for our_time, their_time in times]
        rates = [_rate(count / statistics.median(side)) for side in zip(*times, strict=True)]
        detail = f"{min(ratios):.2f}–{max(ratios):.2f}; {rates[0]} against {rates[1]} a second"
        if all(peaks):
            detail += f"; {peaks[0]:.0f} against {peaks[1]:.0f} MiB"
        return Result(statistics.median(ratios), detail)

    def repeat(self, measure: Callable[[], float]) -> Result:
        """Return the median of a figure that needs no rival."""
        values = [measure() for _ in range(self.pairs)]
        return Result(statistics.median(values), f"{min(values):.3g}–{max(values):.3g}")


def json_lines(output: object) -> Counter[bytes]:
    """Reduce JSON Lines to what two right programs agree on: not the order of lines or keys, nor rounding."""
    assert isinstance(output, bytes)

    def number(text: str) -> float:
        value = round(float(text), 6)
        return int(value) if value.is_integer() else value

    decode, encode = msgspec.json.Decoder(float_hook=number).decode, msgspec.json.Encoder(order="sorted").encode
    lines: Counter[bytes] = Counter()
    for line in filter(None, output.splitlines()):
        try:
            lines[encode(decode(line))] += 1
        except msgspec.DecodeError:
            raise BenchmarkError(f"wanted JSON, got {line[:600]!r}") from None  # The engine logs here too.
    return lines


def _matching(ours: Run, theirs: Run) -> tuple[Run, Run]:
    one, other = ours.output, theirs.output
    if one == other:
        return ours, theirs
    if isinstance(one, Counter) and isinstance(other, Counter):
        missing, extra = other - one, one - other
        one, other = list(extra)[:2], list(missing)[:2]
    raise BenchmarkError(f"the outputs differ:\n  ours:   {one!r:.600}\n  theirs: {other!r:.600}")


def _watch_memory(process: "subprocess.Popen[bytes]") -> float:
    """Sample the resident MiB of a process and its children. This costs CPU, so timed runs go without."""
    peak = 0
    parent = psutil.Process(process.pid)
    while process.poll() is None:
        with contextlib.suppress(psutil.Error):
            peak = max(peak, sum(each.memory_info().rss for each in [parent, *parent.children(recursive=True)]))
        time.sleep(0.01)
    return peak / 2**20


def _rate(per_second: float) -> str:
    if per_second >= 1e6:
        return f"{per_second / 1e6:.2f}M"
    return f"{per_second / 1e3:.3g}k" if per_second >= 1e3 else f"{per_second:.0f}"
