"""The speed of the `python` input, processor and output."""

from collections.abc import Callable

from benchmarks import data, workloads
from benchmarks.engine import ENCODE_AND_DROP, PRINT, Config, file_input, python, run_engine
from benchmarks.harness import Bench, Result, Row
from scripts.conda_python import conda_python

Measure = Callable[[Bench], Result]

BLOBLANG = "Bloblang"
ORDERS, SINGLE_ORDERS = 400_000, 200_000
SCRIPT = [python(workloads.RESHAPE)]
MAPPING: list[Config] = [{"mapping": workloads.RESHAPE_BLOBLANG}]
STEPS = [python(step) for step in workloads.RESHAPE_IN_STEPS]


def on_3_14(processors: list[Config]) -> list[Config]:
    """Move the Python processors to conda-forge's 3.14, which is built with profile-guided optimisation."""
    exe = str(conda_python("3.14"))
    return [{"python": {**each["python"], "exe": exe}} if "python" in each else each for each in processors]


def on_file(
    ours: list[Config],
    theirs: list[Config] = MAPPING,
    *,
    make: data.Maker = data.order,
    count: int | None = None,
    batch_size: int = 500,
    default_python: bool = False,
    checked: Config = PRINT,
    log: str = "ERROR",
) -> Measure:
    """Compare two lists of processors on a file of seeded messages."""

    def measure(bench: Bench) -> Result:
        size = bench.size(count or (SINGLE_ORDERS if batch_size == 1 else ORDERS))
        source = file_input(data.jsonl(bench.folder, make, size), batch_size)
        one, other = (ours, theirs) if default_python else (on_3_14(ours), on_3_14(theirs))
        return bench.compare(
            lambda: run_engine(bench, source, one, ENCODE_AND_DROP, checked, log),
            lambda: run_engine(bench, source, other, ENCODE_AND_DROP, checked, log),
            size,
        )

    return measure


def reverse(bench: Bench) -> Result:
    count = bench.size(500_000)
    mapping = f'root.text = "{workloads.TEXT}"'
    source = {"generate": {"mapping": mapping, "interval": "", "batch_size": 10_000, "count": count}}
    ours = on_3_14([python(workloads.REVERSE)])
    return bench.compare(
        lambda: run_engine(bench, source, ours, {"drop": {}}),
        lambda: run_engine(bench, source, [{"mapping": workloads.REVERSE_BLOBLANG}], {"drop": {}}),
        count,
    )


def input_to_output(batch_size: int, full_count: int, *, with_processor: bool = False) -> Measure:
    def measure(bench: Bench) -> Result:
        count, exe = bench.size(full_count), str(conda_python("3.14"))
        script = f'def read():\n    for n in range(1, {count + 1}):\n        yield {{"id": n, "text": "hello"}}'
        source = python(script, batch_size=batch_size, exe=exe)
        adding = python("size += len(content())", init="size = 0", exe=exe)
        printing = python("print(content().decode())", exe=exe)
        mapping = 'root = {"id": counter(), "text": "hello"}'
        generate = {"generate": {"mapping": mapping, "interval": "", "batch_size": batch_size, "count": count}}
        script_step = [python('root.id = this["id"]', exe=exe)] if with_processor else []
        mapping_step: list[Config] = [{"mapping": "root.id = this.id"}] if with_processor else []
        return bench.compare(
            lambda: run_engine(bench, source, script_step, adding, printing),
            lambda: run_engine(bench, generate, mapping_step, {"drop": {}}),
            count,
        )

    return measure


def in_mode(mode: str, batch_size: int = 500) -> Measure:
    return on_file([python(workloads.RESHAPE, mode=mode)], batch_size=batch_size)


def two_workers(mode: str) -> Measure:
    two, one = ([python(workloads.HEAVY, mode=mode, workers=workers)] for workers in (2, 1))
    return on_file(two, one, count=20_000)


default_python = on_file(SCRIPT, default_python=True)
wide = on_file([python(workloads.WIDE)], [{"mapping": workloads.WIDE_BLOBLANG}], make=data.event, count=100_000)
three_threads = input_to_output(1, 100_000, with_processor=True)

ROWS = [
    Row("reshape", "reshape", BLOBLANG, on_file(SCRIPT), 2, 3),
    Row("reshape-default", "reshape, on the default Python", BLOBLANG, default_python, 1.7, 2.5),
    Row("reshape-single", "reshape, batches of one", BLOBLANG, on_file(SCRIPT, batch_size=1), 1.1, 1.7),
    Row("wide", "wide", BLOBLANG, wide, 4, 8),
    Row("reverse", "reverse", BLOBLANG, reverse, 1, 1.5),
    Row("three", "reshape as three processors", "one processor", on_file(STEPS, SCRIPT), 0.55, 0.9),
    Row("three-single", "the same, batches of one", "one processor", on_file(STEPS, SCRIPT, batch_size=1), 0.6, 0.9),
    Row("process", "reshape, `process` mode", BLOBLANG, in_mode("process"), 1.8, 3),
    Row("process-single", "the same, batches of one", BLOBLANG, in_mode("process", 1), 0.7, 1.2),
    Row("isolated", "reshape, `isolated` mode", BLOBLANG, in_mode("isolated"), 1.4, 2),
    Row("heavy-isolated", "heavy, two `isolated` workers", "one worker", two_workers("isolated"), 1.6, 1.9),
    Row("heavy-process", "heavy, two `process` workers", "one worker", two_workers("process"), 1.6, 1.9),
    Row("io", "`python` input to `python` output", "`generate` to `drop`", input_to_output(500, 2_000_000), 0.7, 1.5),
    Row("io-single", "the same, batches of one", "`generate` to `drop`", input_to_output(1, 200_000), 0.7, 1.5),
    Row("io-three", "the same, with a processor between", "`generate`, `mapping`, `drop`", three_threads),
]
