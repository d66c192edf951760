"""One table of cases, through an input, processors and an output that are all in one mode."""

import json
import textwrap
from collections import defaultdict

from prometheus_client.parser import text_string_to_metric_families

from tests.modes import cases

SOURCE = """
import json

class Source:
    def __iter__(self):
        cache("memory").set("from input", "hello")
        with open("messages.json") as file:
            for group, case, content in json.load(file):
                yield Message(content, {"group": group, "case": case, "number": 7})

    def ack(self, item):
        with open("acknowledged", "a") as file:
            print(item.metadata["case"], file=file)

read = Source()
"""
SINK = {
    "init": "import json\nfile = open('written.jsonl', 'w')",
    "script": "print(json.dumps([metadata(), content().decode(), error()]), file=file)",
    "close": "file.close()",
}


def table():
    """Return each group's processor, and rows of (group, case, content, expected)."""
    branches = [
        f"if metadata('case') == {name!r}:\n{textwrap.indent(script, '    ')}\n"
        for name, (script, _, _) in cases.SCRIPTS.items()
    ]
    groups = {
        "value": {"init": cases.VALUE_INIT, "script": "root = eval(content())"},
        "script": {"init": cases.SCRIPT_INIT, "script": "".join(branches), "args": {"rate": 1.5}},
    }
    rows = [("value", code, code, expected) for code, expected in cases.VALUES.items()]
    rows += [("script", name, content, expected) for name, (_, content, expected) in cases.SCRIPTS.items()]
    for name, (fields, messages) in cases.PROCESSORS.items():
        groups[name] = fields
        rows += [(name, f"{name} {number}", *message) for number, message in enumerate(messages)]
    return groups, rows


def test_every_case(python_exe, mode, run_config, tmp_path):
    groups, rows = table()
    (tmp_path / "functions.py").write_text(cases.MODULE)
    (tmp_path / "messages.json").write_text(json.dumps([row[:3] for row in rows]))
    where = {"exe": python_exe, "mode": mode}
    switch = [
        {"check": f'@group == "{name}"', "processors": [{"python": {**fields, **where, "workers": 1}}]}
        for name, fields in groups.items()
    ]
    done = run_config(
        {
            "input": {"python": {"script": SOURCE, "batch_size": len(rows), "batch_timeout": "100s", **where}},
            "pipeline": {"threads": 1, "processors": [{"switch": switch}]},
            "output": {"python": {**SINK, **where}},
            "cache_resources": [{"label": "memory", "memory": {}}],
            "metrics": {"prometheus": {"file_output_path": "metrics.txt"}},
            "http": {"enabled": False},
        }
    )
    assert done.returncode == 0, done.stdout + done.stderr

    made, metadata = defaultdict(list), {}
    given = {case: (content, expected) for _, case, content, expected in rows}
    for keys, content, error in map(json.loads, (tmp_path / "written.jsonl").read_text().splitlines()):
        original, expected = given[keys["case"]]
        if error is not None:
            assert content == original
            content = expected if str(expected).startswith("!") and expected[1:] in error else f"!{error}"
        made[keys["case"]].append(content)
        metadata[keys["case"]] = keys
    assert made == {
        case: expected if isinstance(expected, list) else [expected] for _, case, _, expected in rows if expected
    }
    assert [case for case in made if case.startswith("await")] == ["await 0", "await 1", "await 2"]
    assert metadata["meta"] == {"group": "script", "case": "meta", "added": [1, True]}
    assert sorted((tmp_path / "acknowledged").read_text().splitlines()) == sorted(given)
    assert (tmp_path / "closed function").exists()

    log = done.stdout + done.stderr
    assert 'level=warning msg="said by log"' in log
    assert 'level=error msg="said by logging"' in log
    assert "said by print\n" in done.stderr

    families = text_string_to_metric_families((tmp_path / "metrics.txt").read_text())
    samples = {sample.name.removesuffix("_total"): sample for family in families for sample in family.samples}
    assert [samples[name].value for name in ("seen", "depth", "work_count")] == [2, 5, 1]
    assert samples["seen"].labels["kind"] == "a"
