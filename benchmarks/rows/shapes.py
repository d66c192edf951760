"""Each shape of message through each form of processor, and reshape at other lengths and beside a subprocess."""

from dataclasses import replace
from functools import partial

from benchmarks import data, shapes
from benchmarks.engine import ENCODE_AND_DROP, Config, file_input, python, run_engine
from benchmarks.harness import ROOT, Bench, Result, Row, Run
from benchmarks.rows.engine import BLOBLANG, MAPPING, SCRIPT, in_mode, on_3_14, on_file
from benchmarks.shapes import Shape
from scripts.conda_python import conda_python

RESHAPE_LOOP = f"""\
import sys, msgspec
sys.path.append({str(ROOT)!r})
from benchmarks.workloads import reshape
for line in sys.stdin.buffer:
    sys.stdout.buffer.write(msgspec.json.encode(reshape(msgspec.json.decode(line))) + b"\\n")
    sys.stdout.buffer.flush()
"""


def source_of(bench: Bench, shape: Shape, count: int) -> Config:
    if isinstance(shape.source, str):
        return {"generate": {"mapping": shape.source, "interval": "", "batch_size": 50, "count": count}}
    return file_input(data.jsonl(bench.folder, shape.source, count))


def beside_bloblang(shape: Shape, processor: Config, bench: Bench) -> Result:
    count = bench.size(shape.count)
    output = {"drop": {}} if shape is shapes.BINARY else ENCODE_AND_DROP
    run = partial(
        run_engine, bench, source_of(bench, shape, count), output=output, checked=shape.checked, log=shape.log
    )
    return bench.compare(partial(run, on_3_14([processor])), partial(run, [{"mapping": shape.mapping}]), count)


def forms_of(shape: Shape) -> list[Row]:
    forms = [
        ("", shape.work, python(shape.script)),
        (
            "-function",
            "the same, as a `function`",
            {"python": {"function": f"benchmarks.shape_functions:{shape.name}"}},
        ),
        ("-process", "the same, `process` mode", python(shape.script, mode="process")),
        ("-isolated", "the same, `isolated` mode", python(shape.script, mode="isolated")),
    ]
    return [Row(shape.name + form, work, BLOBLANG, partial(beside_bloblang, shape, each)) for form, work, each in forms]


def ten_million(bench: Bench) -> Result:
    """One file is read under fifty names. The check reads it once, as all the lines would not fit in memory."""
    bench, count = replace(bench, pairs=1), bench.size(200_000)
    names = [bench.folder / f"pass-{number}.jsonl" for number in range(50)]
    for name in names:
        name.symlink_to(data.jsonl(bench.folder, data.order, count))

    def run(processors: list[Config]) -> Run:
        source = file_input(names[0] if bench.checking else bench.folder / "pass-*.jsonl")
        return run_engine(bench, source, processors)

    return bench.compare(partial(run, on_3_14(SCRIPT)), partial(run, MAPPING), count * len(names))


def in_subprocess(bench: Bench) -> Result:
    rival: list[Config] = [
        {"subprocess": {"name": str(conda_python("3.14")), "args": ["-c", RESHAPE_LOOP]}},
        {"mapping": 'root = if content() == "null" { deleted() }'},
    ]
    # The rival at times logs an error as it closes its pipe, after its last message.
    return on_file(SCRIPT, rival, count=100_000, log="NONE")(bench)


enrich = on_file(
    [python('root = this\nroot.count = len(this["items"])')],
    [{"mapping": "root = this\nroot.count = this.items.length()"}],
    count=200_000,
)

ROWS = [
    *(row for shape in shapes.SHAPES for row in forms_of(shape)),
    Row("enrich", "add a key to an order", BLOBLANG, enrich),
    Row("legacy", "reshape, `isolated_legacy` mode", BLOBLANG, in_mode("isolated_legacy")),
    Row("one-message", "reshape a single order: all start-up", BLOBLANG, on_file(SCRIPT, make=data.paid, count=1)),
    Row("ten-million", "reshape ten million orders, in one pair", BLOBLANG, ten_million),
    Row("subprocess", "reshape", "a `subprocess` processor on msgspec", in_subprocess),
]
