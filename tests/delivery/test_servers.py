"""A server fails the one message, and goes on."""

import socket

import httpx
import pytest

from tests.delivery.helpers import REFUSE_THREE, contents, with_letters
from tests.streams.helpers import config, lines, logged, parsed, python
from tests.support import is_listening, wait_until


@pytest.fixture
def port(free_port):
    return free_port()


def post(port, number):
    wait_until(lambda: is_listening(port))
    response = httpx.post(f"http://127.0.0.1:{port}/post", content=str(number), trust_env=False)
    return response.status_code, response.text


@pytest.mark.parametrize(("status", "good"), [("200", 200), ('${! @status.or("201") }', 201)])
def test_http_server_answers_500_without_the_message_or_the_script(start_config, port, status, good):
    source = {"http_server": {"address": f"127.0.0.1:{port}", "sync_response": {"status": status}}}
    engine = start_config(config(source, {"sync_response": {}}, REFUSE_THREE, output={"drop": {}}))
    assert [post(port, n) for n in (2, 3, 4)] == [
        (good, "2"),
        (500, "The message could not be processed.\n"),
        (good, "4"),
    ]
    assert engine.stop() == 0
    assert "failed in pipeline.processors.1: AssertionError: three" in logged(engine)


def test_http_server_acknowledges_a_dead_letter_and_passes_on_a_rejection(start_config, tmp_path, port):
    source = {"http_server": {"address": f"127.0.0.1:{port}"}}
    start_config(with_letters(source, REFUSE_THREE, output=python("assert this != 40")))
    assert [post(port, n)[0] for n in (2, 3, 4)] == [200, 200, 502]
    assert contents(lines(tmp_path / "letters")) == ["3"]


def test_socket_server_goes_on_and_its_exit_code_says_that_a_message_was_lost(start_config, port):
    engine = start_config(config({"socket_server": {"network": "tcp", "address": f"127.0.0.1:{port}"}}, REFUSE_THREE))
    wait_until(lambda: is_listening(port))
    with socket.create_connection(("127.0.0.1", port)) as client:
        client.sendall(b"3\n")
        wait_until(lambda: "failed in pipeline.processors.0" in logged(engine))
        client.sendall(b"4\n")
        wait_until(lambda: parsed(engine.output()) == [40])
    assert engine.stop() == 1
    assert "their senders could not be told" in engine.errors().splitlines()[-1]


def test_a_failed_message_is_not_a_response(start_config, port):
    source = {"http_server": {"address": f"127.0.0.1:{port}"}}
    start_config(with_letters(source, REFUSE_THREE, {"sync_response": {}}, output={"drop": {}}))
    assert [post(port, n) for n in (2, 3)] == [(200, "20"), (200, "")]


def test_a_status_that_is_chosen_by_the_flag_handles_the_failure(start_config, port):
    response = {"status": "${! if errored() { 400 } else { 200 } }"}
    source = {"http_server": {"address": f"127.0.0.1:{port}", "sync_response": response}}
    start_config(config(source, REFUSE_THREE, output={"sync_response": {}}))
    assert [post(port, n) for n in (2, 3)] == [(200, "20"), (400, "3")]
