"""Each shape of message through a `python` input and a `python` output, beside the engine's own."""

from dataclasses import replace
from functools import partial

from benchmarks import data, shapes
from benchmarks.engine import Config, python, run_engine
from benchmarks.harness import Bench, Result, Row, Run
from benchmarks.rows.shapes import source_of
from benchmarks.shapes import Shape
from scripts.conda_python import conda_python

LARGE = replace(shapes.LARGE, source=data.long_line, count=30)  # Here nothing parses it.
DROP: Config = {"drop": {}}
READ_LINES = """\
def read():
    with open(args["path"], "rb") as lines:
        for line in lines:
            yield line[:-1]
"""
READ_MESSAGES = READ_LINES.replace("line[:-1]", 'Message(line[:-1], {"path": args["path"]})')
MAKE_BYTES = 'read = (bytes.fromhex("00ff80c3" * 16384) for _ in range(args["count"]))'


def reading(shape: Shape, bench: Bench) -> Result:
    count = bench.size(shape.count * 2)
    theirs = source_of(bench, shape, count)
    if "generate" in theirs:
        script, args = MAKE_BYTES, {"count": count}
    else:
        script, args = READ_MESSAGES if shape is shapes.METADATA else READ_LINES, {"path": theirs["file"]["paths"][0]}
    size = {"large": 1, "binary": 50}.get(shape.name, 500)
    ours = python(script, args=args, batch_size=size, exe=str(conda_python("3.14")))
    path = "@path" if shape is shapes.METADATA else "null"
    checked = replace(shape, shown=f'root = [content().hash("md5").encode("hex"), {path}]').checked
    run = partial(run_engine, bench, processors=[], output=DROP, checked=checked)
    return bench.compare(partial(run, ours), partial(run, theirs), count)


def writing(shape: Shape, bench: Bench) -> Result:
    count, path = bench.size(shape.count), bench.folder / "written"
    source = source_of(bench, shape, count)
    opening = 'out = open(args["path"], "wb")'
    ours = python(
        'out.write(content() + b"\\n")\nout.flush()',  # As `file` does, before it acknowledges.
        init=opening,
        close="out.close()",
        args={"path": str(path)},
        exe=str(conda_python("3.14")),
    )

    def run(output: Config) -> Run:
        timed = run_engine(bench, source, [], output, output)
        written = sorted(path.read_bytes().splitlines())
        path.unlink()
        return replace(timed, output=written)

    return bench.compare(partial(run, ours), partial(run, {"file": {"path": str(path)}}), count)


def rejecting(bench: Bench) -> Result:
    count = bench.size(100_000)
    source = source_of(bench, shapes.FAILING, count)

    def run(first: Config) -> Run:
        return run_engine(bench, source, [], {"fallback": [first, DROP]}, {"fallback": [first, {"stdout": {}}]}, "NONE")

    ours = python('raise ValueError("refused")', exe=str(conda_python("3.14")))
    return bench.compare(partial(run, ours), partial(run, {"reject": "refused"}), count)


KINDS = {"small": "50-byte lines", "large": "10 MB lines", "binary": "64 KB of bytes", "metadata": "orders, with a key"}
ROWS = [
    *(
        Row(
            f"input-{shape.name}",
            f"`python` input: {KINDS[shape.name]}",
            "`generate`" if shape is shapes.BINARY else "`file`",
            partial(reading, shape),
        )
        for shape in (shapes.SMALL, LARGE, shapes.BINARY, shapes.METADATA)
    ),
    *(
        Row(
            f"output-{shape.name}", f"`python` output to a file: {KINDS[shape.name]}", "`file`", partial(writing, shape)
        )
        for shape in (shapes.SMALL, LARGE, shapes.BINARY)
    ),
    Row("output-failing", "`python` output: every message goes to a `fallback`", "`reject`", rejecting),
]
