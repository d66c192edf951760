"""The link: the engine's inputs, processors and outputs, served to this program by a child process.

    with Link() as link:
        source = link.input({"generate": {"mapping": "root.n = counter()", "count": 3, "interval": ""}})
        double = link.processor({"mapping": "root = this.n * 2"})
        sink = link.output({"file": {"path": "out.jsonl"}})
        for batch in source:
            sink.write(double.process(batch.messages))
            batch.ack()

A config is what stands under `input:`, a `processors:` entry or `output:` in YAML, so inputs and outputs may carry
`processors`. It is taken literally: `${NAME}` is not substituted. The engine logs to the logger `rp_connect.engine`.

Everything may be called from any thread. Under asyncio, open and close in `asyncio.to_thread`, read with `read_async`,
and await `asyncio.wrap_future(component.submit(...))`; `submit`, `ack` and `nack` never wait for a component.
"""

from rp_connect._link.batch import Batch, InputBatch, Transient
from rp_connect._link.components import Input, Output, Processor
from rp_connect._link.errors import ConfigError, ConnectError, EndOfInput, EngineExited, LinkError, WriteError
from rp_connect._link.link import Link

__all__ = [
    "Batch",
    "ConfigError",
    "ConnectError",
    "EndOfInput",
    "EngineExited",
    "Input",
    "InputBatch",
    "Link",
    "LinkError",
    "Output",
    "Processor",
    "Transient",
    "WriteError",
]
