"""The repository's pages and examples, for the tests that hold them to the truth."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[1]
EXAMPLES = ROOT / "examples"
PAGES = sorted(
    str(path.relative_to(ROOT))
    for path in [*ROOT.glob("*.md"), *(ROOT / "docs").rglob("*.md"), *EXAMPLES.rglob("*.md")]
)
REFERENCE_PAGES = [page for page in PAGES if page.startswith("docs/reference/")]
WRITTEN_PAGES = [page for page in PAGES if page not in REFERENCE_PAGES]
_FENCE = re.compile(r"^```(\w*)\n(.*?)^```$", re.DOTALL | re.MULTILINE)


def read(page):
    return (ROOT / page).read_text(encoding="utf-8")


def fenced(page):
    """Return the language and the text of each fenced block."""
    return _FENCE.findall(read(page))


def blocks(page, language):
    return [text for kind, text in fenced(page) if kind == language]


def steps(page):
    """Return each `sh` block, with the `json` or `text` block that follows it under the same heading, or None."""
    found = []
    for section in re.split(r"^##+ ", read(page), flags=re.MULTILINE):
        commands = None
        for language, text in _FENCE.findall(section):
            if language == "sh":
                found.append((commands := text, None))
            elif language in ("json", "text") and commands:
                found[-1], commands = (commands, text), None
    return found
