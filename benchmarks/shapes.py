"""Other kinds and sizes of message than the processor was tuned on, with their work as a script and as a mapping."""

from dataclasses import dataclass, field

from benchmarks import data
from benchmarks.engine import PRINT, Config


@dataclass(frozen=True)
class Shape:
    name: str  # Of its function in `shape_functions` too.
    work: str
    script: str
    mapping: str
    source: data.Maker | str  # What makes a file's lines, or a mapping for `generate`.
    count: int
    shown: str = "root = content()"  # A mapping that gives, as JSON, what the two sides must agree on.
    log: str = field(default="ERROR", kw_only=True)

    @property
    def checked(self) -> Config:
        return {**PRINT, "processors": [{"mapping": self.shown}, *PRINT["processors"]]}


SMALL = Shape(
    "small",
    "50-byte JSON",
    'root = [this["id"], round(this["celsius"] * 1.8 + 32, 2)]',
    "root = [this.id, ((this.celsius * 1.8 + 32) * 100).round() / 100]",
    data.reading,
    600_000,
)
LARGE = Shape(
    "large",
    "filter a list in 10 MB of JSON",
    'root = [order for order in this["orders"] if order["status"] == "paid"]',
    'root = this.orders.filter(order -> order.status == "paid")',
    data.export,
    8,
)
TEXT = Shape(
    "text",
    "split a line of text",
    'number, level, *words = content().decode().split(" ")\nroot = [int(number), level, len(words)]',
    'let words = content().string().split(" ")\nroot = [$words.0.number(), $words.1, $words.length() - 2]',
    data.log_line,
    400_000,
)
BINARY = Shape(
    "binary",
    "cut a header from 64 KB of bytes",
    "root = content()[4:]",
    "root = content().slice(4)",
    'root = "00ff80c3".repeat(16384).decode("hex")',
    10_000,
    'root = [content().hash("md5").encode("hex")]',
)
METADATA = Shape(
    "metadata",
    "read one metadata key and set two",
    """\
meta["topic"] = "orders." + this["customer"]["country"].lower()
meta["status"] = this["status"]
root.id = this["id"]
root.source = metadata("path")
""",
    """\
meta topic = "orders." + this.customer.country.lowercase()
meta status = this.status
root.id = this.id
root.source = @path
""",
    data.order,
    200_000,
    'root = {"value": this, "metadata": @}',
)
FAILING = Shape(
    "failing",
    "every message fails, with logging off",
    'root.id = this["id"]\nroot.code = this["coupon"].upper()',
    "root.id = this.id\nroot.code = this.coupon.uppercase()",
    data.order,
    100_000,
    "root = if errored() { this.id } else { deleted() }",
    log="NONE",  # Bloblang would log every failure, and Python only some.
)
SHAPES = (SMALL, LARGE, TEXT, BINARY, METADATA, FAILING)
