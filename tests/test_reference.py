"""docs/reference/ is what the config specs say today."""

import json
import re

from scripts.generate_reference import COMPONENTS, FOLDER, pages
from tests.manual import ROOT


def test_the_reference_is_current():
    saved = {path.name: path.read_text(encoding="utf-8") for path in FOLDER.iterdir()}
    assert saved == pages(), "run `make generate`"


def test_every_component_that_we_register_has_a_page():
    sources = [path for name in ("input", "processor", "output", "connectors") for path in (ROOT / name).rglob("*.go")]
    text = "".join(path.read_text() for path in sources if not path.name.endswith("_test.go"))
    assert len(re.findall(r"service\.(?:Must)?Register", text)) == sum(map(len, COMPONENTS.values()))


def test_every_field_of_the_python_components_has_help_and_an_example(run_binary):
    specs = json.loads(run_binary("list", "--format", "json-full").stdout)
    ours = [spec for kind in ("inputs", "processors", "outputs") for spec in specs[kind] if spec["name"] == "python"]
    fields = [field for spec in ours for field in spec["config"]["children"]]
    assert len(fields) > 30
    assert [field["name"] for field in fields if not (field.get("description") and field.get("examples"))] == []
