"""The repository's pages and examples, for the tests that hold them to the truth."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[1]
EXAMPLES = ROOT / "examples"
PAGES = sorted(str(path.relative_to(ROOT)) for path in [*ROOT.glob("*.md"), *(ROOT / "docs").rglob("*.md")])


def read(page):
    return (ROOT / page).read_text(encoding="utf-8")


def fenced(page):
    """Return the language and the text of each fenced block."""
    return re.findall(r"```(\w*)\n(.*?)```", read(page), re.DOTALL)


def blocks(page, language):
    return [text for kind, text in fenced(page) if kind == language]
