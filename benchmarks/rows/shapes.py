"""The processor on other kinds and sizes of message than it was tuned on, and beside a subprocess."""

from benchmarks import data
from benchmarks.engine import PRINT, Config, python, run_engine
from benchmarks.harness import ROOT, Bench, Result, Row
from benchmarks.rows.engine import BLOBLANG, SCRIPT, Measure, on_3_14, on_file
from scripts.conda_python import conda_python

RESHAPE_LOOP = f"""\
import sys, msgspec
sys.path.append({str(ROOT)!r})
from benchmarks.workloads import reshape
for line in sys.stdin.buffer:
    sys.stdout.buffer.write(msgspec.json.encode(reshape(msgspec.json.decode(line))) + b"\\n")
    sys.stdout.buffer.flush()
"""


def beside(script: str, mapping: str, make: data.Maker, count: int) -> Measure:
    return on_file([python(script)], [{"mapping": mapping}], make=make, count=count)


def binary(bench: Bench) -> Result:
    count = bench.size(20_000)
    mapping = 'root = "00ff80c3".repeat(16384).decode("hex")'
    source = {"generate": {"mapping": mapping, "interval": "", "batch_size": 50, "count": count}}
    ours = on_3_14([python("root = content()[4:]")])
    checked: Config = {**PRINT, "processors": [{"mapping": 'root = [content().hash("md5").encode("hex")]'}]}
    return bench.compare(
        lambda: run_engine(bench, source, ours, {"drop": {}}, checked),
        lambda: run_engine(bench, source, [{"mapping": "root = content().slice(4)"}], {"drop": {}}, checked),
        count,
    )


def in_subprocess(bench: Bench) -> Result:
    rival: list[Config] = [
        {"subprocess": {"name": str(conda_python("3.14")), "args": ["-c", RESHAPE_LOOP]}},
        {"mapping": 'root = if content() == "null" { deleted() }'},
    ]
    # The rival at times logs an error as it closes its pipe, after its last message.
    return on_file(SCRIPT, rival, count=100_000, log="NONE")(bench)


small = beside(
    'root = [this["id"], round(this["celsius"] * 1.8 + 32, 2)]',
    "root = [this.id, ((this.celsius * 1.8 + 32) * 100).round() / 100]",
    data.reading,
    600_000,
)
large = beside(
    'root = [order for order in this["orders"] if order["status"] == "paid"]',
    'root = this.orders.filter(order -> order.status == "paid")',
    data.export,
    8,
)
text = beside(
    'number, level, *words = content().decode().split(" ")\nroot = [int(number), level, len(words)]',
    'let words = content().string().split(" ")\nroot = [$words.0.number(), $words.1, $words.length() - 2]',
    data.log_line,
    400_000,
)
enrich = beside(
    'root = this\nroot.count = len(this["items"])', "root = this\nroot.count = this.items.length()", data.order, 200_000
)

ROWS = [
    Row("small", "50-byte JSON", BLOBLANG, small),
    Row("large", "filter a list in 10 MB of JSON", BLOBLANG, large),
    Row("text", "split a line of text", BLOBLANG, text),
    Row("binary", "cut a header from 64 KB of bytes", BLOBLANG, binary),
    Row("enrich", "add a key to an order", BLOBLANG, enrich),
    Row("subprocess", "reshape", "a `subprocess` processor on msgspec", in_subprocess),
]
