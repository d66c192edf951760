"""Runs the `sh` blocks of every page in order. Some tests then go on from where their page ends."""

import contextlib
import json

import pytest

from tests.kafka.clients import produce
from tests.manual import PAGES, steps
from tests.terminal import Terminal, installs

CONTINUED = []


def case(page):
    # With an empty Go cache, a build takes minutes.
    return pytest.param(page, marks=[pytest.mark.full, pytest.mark.timeout(1800)] if installs(page) else [])


def after(page):
    CONTINUED.append(page)
    return pytest.mark.parametrize("page", [case(page)])


@pytest.fixture
def terminal(page, request, tmp_path):
    rabbitmq = request.getfixturevalue("rabbitmq") if page == "docs/rabbitmq.md" else None
    with contextlib.closing(Terminal(tmp_path, empty=installs(page), rabbitmq=rabbitmq)) as terminal:
        yield terminal


@after("docs/kafka-classes.md")
def test_a_second_run_reads_only_its_own_readings(terminal, page):
    terminal.follow(page)
    assert terminal.run("python examples/kafka_classes/readings.py 2>&1") == steps(page)[-1][1]


@after("docs/pipelines.md")
def test_a_second_run_counts_only_the_new_readings(terminal, page):
    terminal.follow(page)
    produce(terminal, "temperatures", [b"warm", b'{"room": "attic", "celsius": 31.5}'])
    assert terminal.run("python examples/pipeline/kafka_to_sqlite.py") == "attic 501 31.5\ncellar 500 29\n"
    assert json.loads((terminal.cwd / "rejected.jsonl").read_text())["record"] == "warm"


@after("docs/proxy.md")
def test_a_second_run_reads_only_its_own_greetings(terminal, page):
    terminal.follow(page)
    printed = terminal.run("python examples/proxy/greetings.py")
    assert printed == "wrote offset 2\nwrote offset 3\nread 'Hello, Ada'\nread 'Hello, Grace'\n"


@after("docs/rabbitmq.md")
def test_each_kind_of_consumer_reads_the_samples(terminal, page, rabbitmq):
    terminal.follow(page)
    assert (rabbitmq.count("samples"), len(rabbitmq.take("samples.dead", 1))) == (0, 1)
    lines = ['{"barcode":"S-1","volume":1.5}', '{"barcode":"S-2","volume":null}', '{"barcode":"S-3","volume":0.25}']

    terminal.run("python examples/rabbit/publish.py")
    saved = terminal.cwd / "samples.jsonl"
    terminal.interrupt(
        "python examples/rabbit/to_file.py", lambda _: saved.exists() and saved.read_text().splitlines() == lines
    )
    assert rabbitmq.count("samples") == 0

    terminal.run("python examples/rabbit/publish.py")
    rabbitmq.publish("samples", [json.dumps({"no": "headers"})])
    terminal.interrupt(
        "rp-connect-python run --set http.enabled=false examples/rabbit/decode.yaml",
        lambda job: set(lines) <= set(job.output().splitlines()) and rabbitmq.count("samples.dead"),
    )
    assert len(rabbitmq.take("samples.dead", 1)) == 1


@pytest.mark.parametrize("page", [case(page) for page in PAGES if steps(page) and page not in CONTINUED])
def test_the_commands_on_a_page_print_what_it_shows(terminal, page):
    terminal.follow(page)
