"""Builds configs for the benchmarks, and runs the engine on them."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Any

from benchmarks.harness import Bench, Run, json_lines
from rp_connect._binary import find_binary

Config = dict[str, Any]

# `drop` alone would never make the engine encode Bloblang's results.
_ENCODE: Config = {"archive": {"format": "lines"}}
ENCODE_AND_DROP: Config = {"processors": [_ENCODE], "drop": {}}
PRINT: Config = {"processors": [_ENCODE], "stdout": {}}


def file_input(path: Path, batch_size: int = 500) -> Config:
    scanner = {"lines": {}} if batch_size == 1 else {"batched_lines": {"max_lines": batch_size}}
    return {"file": {"paths": [str(path)], "scanner": scanner}}


def python(script: str, **fields: object) -> Config:
    return {"python": {"script": script, **fields}}


def arguments(bench: Bench, source: Config, processors: list[Config], output: Config, log: str = "ERROR") -> list[str]:
    """Save a config, and return the engine's arguments for running it. `log` is the logger's level."""
    path = bench.folder / "config.yaml"
    config = {"input": source, "pipeline": {"processors": processors}, "output": output}
    settings: Config = {"http": {"enabled": False}, "logger": {"level": log}}
    if log == "NONE":  # Only a row whose messages fail turns the log off, and it must go on past them.
        settings["on_error"] = {"action": "pass"}
    path.write_text(json.dumps(config | settings, indent=2))
    return ["run", str(path)]


def run_engine(
    bench: Bench,
    source: Config,
    processors: list[Config],
    output: Config = ENCODE_AND_DROP,
    checked: Config = PRINT,
    log: str = "ERROR",
) -> Run:
    """Time the engine. On the untimed pair, `checked` takes the place of `output`, and prints JSON Lines."""
    command = [find_binary(), *arguments(bench, source, processors, checked if bench.checking else output, log)]
    run = bench.run(command, quiet=True)
    return replace(run, output=json_lines(run.output))
