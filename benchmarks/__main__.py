"""Measures the rows of docs/performance.md."""

import argparse
import fnmatch
import importlib
import os
import pkgutil
import sys
import tempfile
from pathlib import Path

from benchmarks import report, rows
from benchmarks.harness import Bench, BenchmarkError, Row


def all_rows() -> list[Row]:
    modules = [importlib.import_module(f"{rows.__name__}.{each.name}") for each in pkgutil.iter_modules(rows.__path__)]
    return [row for module in modules for row in module.ROWS]


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="ROW", help="a name, or a pattern such as 'reshape*'; default: all")
    parser.add_argument("--list", action="store_true", help="name the rows and stop")
    parser.add_argument("--pairs", type=int, default=5, help="timed pairs for each row (default: 5)")
    parser.add_argument("--scale", type=float, default=1, help="multiplies the number of messages")
    parser.add_argument("--quick", action="store_true", help="two pairs and half the messages, for a rough figure")
    parser.add_argument("--write", action="store_true", help="update these rows in docs/performance.md, and its chart")
    options = parser.parse_args()
    if options.quick:
        options.pairs, options.scale = 2, options.scale / 2
    if options.pairs < 1 or options.scale <= 0:
        parser.error("--pairs and --scale must be above 0")
    if options.write and (options.pairs < 5 or options.scale != 1):
        parser.error("--write needs the full size and at least five pairs")

    known = all_rows()
    for pattern in options.names:
        if not fnmatch.filter([row.name for row in known], pattern):
            parser.error(f"no row matches {pattern!r}; see --list")
    chosen = [row for row in known if any(fnmatch.fnmatch(row.name, pattern) for pattern in options.names or ["*"])]
    if options.list:
        print(*(f"{row.name:<{report.NAME_WIDTH}}{row.work}" for row in chosen), sep="\n")
        return 0

    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # Each side starts from cached bytecode, as by default.
    failed = False
    print(report.HEADING, flush=True)
    with tempfile.TemporaryDirectory(prefix="benchmarks-") as folder:
        for row in chosen:
            try:
                result = row.measure(Bench(Path(folder), options.pairs, options.scale))
            except BenchmarkError as error:
                print(f"{row.name} failed: {error}", file=sys.stderr)
                failed = True
                continue
            print(report.line(row, result), flush=True)
            if options.write:
                report.write(report.PAGE, known, row, result)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
