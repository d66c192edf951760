"""No snippet on any page escapes the tests, and every link leads somewhere."""

import re
import shlex
import tomllib

import pytest

from tests.manual import EXAMPLES, PAGES, ROOT, blocks, fenced, read

# Blocks that are part of no example, and the tests that take them from their page.
TAKEN_FROM_THE_PAGE = {
    ("docs/kafka.md", "json"): "tests/kafka/test_examples.py",
    ("docs/modes.md", "console"): "tests/modes/test_finding.py",
    ("docs/modes.md", "yaml"): "tests/modes/test_packages.py",
    ("docs/pipelines.md", "text"): "tests/pipeline/test_docs.py",
    ("docs/schema-registry.md", "json"): "tests/kafka/test_examples.py",
}
WRITTEN_PAGES = [page for page in PAGES if not page.startswith("docs/reference/")]  # See test_reference.py for those.
PROGRAMS = [path for path in EXAMPLES.rglob("*") if path.suffix in (".py", ".yaml", ".yml")]
TESTS = "".join(map(read, (ROOT / "tests").rglob("*.py")))


@pytest.mark.parametrize("page", WRITTEN_PAGES)
def test_each_block_is_from_an_example_or_is_output_that_a_test_expects(page):
    examples = [read(path) for path in [*PROGRAMS, *EXAMPLES.rglob("*.expected")]]
    untested = [
        text
        for language, text in fenced(page)
        if language != "sh"
        and (page, language) not in TAKEN_FROM_THE_PAGE
        and not any(text in example for example in examples)
        and not (language == "text" and text.strip() in TESTS)
    ]
    assert untested == []


def test_a_block_that_is_left_to_another_test_is_the_only_one_of_its_kind():
    for (page, language), test in TAKEN_FROM_THE_PAGE.items():
        assert len(blocks(page, language)) == 1, page
        assert (ROOT / test).exists()


def test_each_example_is_run_or_is_used_by_one_that_is():
    commands = "".join(blocks("docs/kafka.md", "sh") + blocks("docs/schema-registry.md", "sh"))  # Run line by line.
    run = {path for path in PROGRAMS if path.with_suffix(".expected").exists() or path.name in TESTS + commands}
    while used := {
        module
        for module in set(PROGRAMS) - run
        for user in run
        if user.parent == module.parent and re.search(rf'(function: |from |"){module.stem}\b', read(user))
    }:
        run |= used
    assert set(PROGRAMS) - run == set()


@pytest.mark.parametrize("page", [page for page in WRITTEN_PAGES if blocks(page, "sh")])
def test_each_command_has_its_files_flags_and_targets(page, run_binary):
    """The commands use fixed ports, so each area runs their examples on free ones."""
    extras = tomllib.loads(read("pyproject.toml"))["project"]["optional-dependencies"]
    for line in "".join(blocks(page, "sh")).splitlines():
        match [word for word in shlex.split(line.rpartition("|")[2], comments=True) if word != "&"]:
            case ["python", example] | ["rp-connect-python", "run", example]:
                assert ROOT / example in PROGRAMS, line
            case ["rp-connect-python", *arguments]:
                assert run_binary(*arguments, "--help").returncode == 0, line
            case ["make", target]:
                assert f"\n{target}:" in read("Makefile"), line
            case ["pip", "install", project, *_]:
                assert project in [".", *(f".[{extra}]" for extra in extras)], line
            case _:
                pytest.fail(f"nothing checks the command {line!r}")


def links(page):
    """Return the file and the anchor of each link within the repository."""
    found = re.findall(r"(?<![\w\]])\[[^\]]+\]\(([\w./-]*)(?:#([\w-]+))?\)", read(page))
    return [((ROOT / page).parent.joinpath(path).resolve() if path else ROOT / page, anchor) for path, anchor in found]


@pytest.mark.parametrize("page", PAGES)
def test_each_link_leads_to_a_file_and_a_heading(page):
    for path, anchor in links(page):
        assert path.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", read(path), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings], path


def test_the_readme_links_to_every_page():
    linked = {path for path, _ in links("README.md")}
    assert [page for page in WRITTEN_PAGES if (ROOT / page).resolve() not in linked] == ["README.md"]
