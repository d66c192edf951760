"""No snippet on any page escapes the tests, and every link leads somewhere.

test_walkthroughs.py runs every `sh` block, and test_reference_examples.py every block of docs/reference/.
"""

import re

import pytest

from tests.manual import EXAMPLES, PAGES, ROOT, WRITTEN_PAGES, blocks, fenced, read, steps
from tests.terminal import NOT_RUN

# Blocks that are part of no example, and the tests that take them from their page.
TAKEN_FROM_THE_PAGE = {
    ("docs/modes.md", "console"): "modes/test_finding.py::test_isolated_is_refused_on_python_3_11_as_the_page_shows",
    ("docs/modes.md", "yaml"): "modes/test_packages.py::test_the_pages_config",
    ("docs/scripts.md", "text"): "functions/test_manual.py::test_the_errors_that_the_pages_show",
    ("docs/values.md", "text"): "functions/test_manual.py::test_the_errors_that_the_pages_show",
}
# Examples that no page's command runs and that have no NAME.expected, and the tests that run them.
RUN_BY = {
    "enrich/enrich.yaml": "functions/test_manual.py::test_enrichment_sends_what_fails_to_the_dead_letter_file",
    "input/acknowledged.yaml": "streams/test_stream_examples.py::test_the_jobs_are_told_their_outcomes",
    "input/paged_api.yaml": "streams/test_stream_examples.py::test_the_paged_api_is_read_to_its_end",
    "input/paged_server.py": "streams/test_stream_examples.py::test_the_paged_api_is_read_to_its_end",
    "kafka/secure.yaml": "kafka/test_examples.py::test_the_secure_example_logs_in",
    "output/postgres.yaml": "streams/test_postgres.py::test_the_example_stores_the_orders",
    "proxy/proxy.yml": "proxy/test_examples.py::test_the_config",
    "rabbit/decode.yaml": "test_walkthroughs.py::test_each_kind_of_consumer_reads_the_samples",
    "rabbit/to_file.py": "test_walkthroughs.py::test_each_kind_of_consumer_reads_the_samples",
    "testing/pricing.yaml": "testing/test_testing.py::test_the_engines_test_command_passes_and_fails",
    "testing/test_pricing.py": "testing/test_testing.py::test_the_example_passes_under_pytest",
}
PROGRAMS = [path for path in EXAMPLES.rglob("*") if path.suffix in (".py", ".yaml", ".yml")]
COMMANDS = [line for page in PAGES for commands, _ in steps(page) for line in commands.splitlines()]


def source_of(test):
    """Return the text of the test's file, which must define it."""
    file, name = test.split("::")
    assert f"\ndef {name}(" in read(f"tests/{file}")
    return read(f"tests/{file}")


@pytest.mark.parametrize("page", PAGES)
def test_each_fence_is_of_the_form_that_the_tests_find(page):
    assert len(re.findall("```+|~~~+", read(page))) == 2 * len(fenced(page))


@pytest.mark.parametrize("page", WRITTEN_PAGES)
def test_each_block_is_run_or_is_the_output_of_something_that_is(page):
    walked = [text for step in steps(page) for text in step]
    programs, outputs = list(map(read, PROGRAMS)), list(map(read, EXAMPLES.rglob("*.expected")))
    untested = [
        text
        for language, text in fenced(page)
        if (page, language) not in TAKEN_FROM_THE_PAGE
        and text not in walked + outputs
        and not (language in ("python", "yaml") and any(text in program for program in programs))
    ]
    assert untested == []


def test_a_block_that_is_left_to_another_test_is_the_only_one_of_its_kind():
    for (page, language), test in TAKEN_FROM_THE_PAGE.items():
        assert len(blocks(page, language)) == 1, page
        assert source_of(test)


def test_a_command_that_is_not_run_is_on_a_page_and_is_a_target():
    for command in NOT_RUN:
        assert command in COMMANDS
        assert f"\n{command.removeprefix('make ')}:" in read("Makefile")


def test_each_example_is_run_or_is_used_by_one_that_is():
    for name, test in RUN_BY.items():
        assert (EXAMPLES / name).name in source_of(test)
    named = [*RUN_BY, *re.findall(r"(?:python|run) examples/(\S+)", "\n".join(COMMANDS))]
    run = {EXAMPLES / name for name in named} | {path for path in PROGRAMS if path.with_suffix(".expected").exists()}
    while used := {
        module
        for module in set(PROGRAMS) - run
        for user in run
        if user.parent == module.parent and re.search(rf'(function: |from |"){module.stem}\b', read(user))
    }:
        run |= used
    assert run == set(PROGRAMS)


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
