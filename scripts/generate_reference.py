"""Write docs/reference/ from the config specs in the built binary: `make generate` runs this."""

import json
import re
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from rp_connect._binary import find_binary

FOLDER = Path(__file__).resolve().parent.parent / "docs/reference"
NOTICE = "<!-- Written by `make generate`, from the config specs. -->"
# Our components, by the engine's name for their kind. Names after the first are aliases.
COMPONENTS = {
    "inputs": ["python", "file", "csv", "stdin", "subprocess", "websocket", "redpanda kafka_franz", "amqp_0_9"],
    "buffers": ["memory", "system_window"],
    "processors": ["python", "schema_registry_decode", "schema_registry_encode", "command"],
    "outputs": ["python", "file", "stdout", "socket", "subprocess", "redpanda kafka_franz", "amqp_0_9"],
    "scanners": [
        "lines",
        "batched_lines",
        "csv",
        "json_documents",
        "json_array",
        "re_match",
        "tar",
        "to_the_end",
        "codec",
    ],
    "caches": ["file"],
    "metrics": ["prometheus"],
}

Spec = dict[str, Any]


def pages() -> dict[str, str]:
    """Return the text of each page, by its file name."""
    specs = json.loads(subprocess.check_output([find_binary(), "list", "--format", "json-full"]))
    index = ["# Reference", "", NOTICE, "", "| Component | Kind | Summary |", "| --- | --- | --- |"]
    written = {}
    for kind, components in COMPONENTS.items():
        for name, *aliases in map(str.split, components):
            spec = next(each for each in specs[kind] if each["name"] == name)
            file = f"{name}-{spec['type']}.md"
            written[file] = "\n\n".join(filter(None, _sections(spec, aliases))) + "\n"
            index.append(f"| [`{name}`]({file}) | {spec['type']} | {_cell(spec['summary'])} |")
    index += [
        "",
        "The rest are the engine's: `rp-connect-python list` names them, and `create` shows their fields.",
    ]
    return written | {"README.md": "\n".join(index) + "\n"}


def _sections(spec: Spec, aliases: list[str]) -> Iterator[str]:
    yield from (f"# The `{spec['name']}` {spec['type'].replace('metrics', 'metrics exporter')}", NOTICE)
    yield from (_markdown(spec["summary"]), _markdown(spec.get("description", "")))
    yield from (f"`{alias}` is another name for it." for alias in aliases)
    if fields := spec["config"].get("children"):
        heading = ["| Field | Type | Default | Meaning | Example |", "| --- | --- | --- | --- | --- |"]
        yield from ("## Fields", "\n".join([*heading, *_rows(fields, "")]))
    for example in spec.get("examples", ()):
        yield from (f"## Example: {example['title']}", _markdown(example["summary"]))
        yield f"```yaml\n{example['config'].strip()}\n```"


def _rows(fields: list[Spec], prefix: str) -> Iterator[str]:
    for field in fields:
        name, children = prefix + field["name"], field.get("children", [])
        kind = field["type"].replace("unknown", "any")
        if (kind, field["kind"]) == ("any", "scalar") and field.get("examples"):  # See component.Scalar.
            kind = {int: "int", bool: "bool"}.get(type(field["examples"][0]), kind)
        kind = {"array": f"list of {kind}", "map": f"map of {kind}"}.get(field["kind"], kind)
        may_be_absent = field.get("is_optional") or (children and field["kind"] != "array")
        default = _code(field["default"]) if "default" in field else "" if may_be_absent else "required"
        meaning = _cell(field.get("description", ""))
        if options := field.get("options"):
            meaning += f" One of {', '.join(f'`{option}`' for option in options)}."
        meaning += "".join(f" `{option}`: {_cell(text)}" for option, text in field.get("annotated_options", ()))
        meaning += " Takes `${! ... }` interpolations." * field.get("interpolated", False)
        example = _code(field["examples"][0]) if field.get("examples") and not children else ""
        yield f"| `{name}` | {kind} | {default} | {meaning} | {example} |"
        yield from _rows(children, f"{name}[]." if field["kind"] == "array" else f"{name}.")


def _markdown(text: str) -> str:
    """The engine's own fields are described in AsciiDoc, with links to pages that we lack."""
    return re.sub(r"(?:xref:|https?://)[^\s\[]+\[([^\]]*?)\^?\]", r"\1", text).strip()


def _cell(text: str) -> str:
    return " ".join(_markdown(text).split()).replace("|", r"\|")


def _code(value: object) -> str:
    is_plain = isinstance(value, str) and value.strip() and "\n" not in value
    return "`{}`".format((str(value) if is_plain else json.dumps(value, ensure_ascii=False)).replace("|", r"\|"))


if __name__ == "__main__":
    current = pages()
    FOLDER.mkdir(exist_ok=True)
    for old in FOLDER.iterdir():
        old.unlink()
    for file_name, page in current.items():
        (FOLDER / file_name).write_text(page, encoding="utf-8")
