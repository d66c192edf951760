"""A web page cannot use the HTTP servers. Programs, and the origins that a config lists, can."""

import json

import httpx
import pytest

from tests.streams.helpers import DROP, config, numbers, python, stream
from tests.support import is_listening, wait_until

FOREIGN_ORIGINS = [{"Origin": "http://evil.example"}, {"Origin": "null"}, {"Origin": "http://localhost:3000"}]
REBOUND = {"Host": "evil.example:4195", "Origin": "http://evil.example:4195", "Sec-Fetch-Site": "same-origin"}
IMAGE = {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "image"}
PAGES = [*FOREIGN_ORIGINS, {"Host": "evil.example"}, {"Host": "localhost.evil.example"}, REBOUND, IMAGE]
CODE = python("pass", init="open('ran', 'w')")


def test_no_endpoint_answers_a_web_page(start_server, tmp_path):
    server = start_server()
    server.api.post("one", json=stream({"dynamic": {}}, output={"dynamic": {}})).raise_for_status()
    server.api.post("two", json=stream({"http_server": {}}, output={"http_server": {}})).raise_for_status()
    requests = [
        ("POST", "/streams/new", stream(numbers(1), CODE)),
        ("POST", "/benthos/streams/new", stream(numbers(1), CODE)),
        ("POST", "/streams", {"new": stream(numbers(1), CODE)}),
        ("POST", "/resources/processor/new", CODE),
        ("POST", "/one/inputs/new", python("read = [open('ran', 'w').name]")),
        ("POST", "/one/outputs/new", CODE),
        ("POST", "/two/post", 1),
        ("DELETE", "/streams/one", None),
        *(("GET", path, None) for path in ("/streams/one", "/two/get", "/metrics")),
    ]
    for headers in PAGES:
        for method, path, body in requests:
            plain = headers | {"Content-Type": "text/plain"}
            answer = server.api.request(method, server.url + path, content=json.dumps(body), headers=plain)
            assert answer.status_code == 403, (headers, path)
    assert not (tmp_path / "ran").exists()

    link = {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"}
    hosts = [{"Host": f"{name}:9"} for name in ("localhost", "[::1]", "host.docker.internal")]
    for headers in ({}, *hosts, {"Origin": server.url}, link):
        assert server.api.get(f"{server.url}/metrics", headers=headers).status_code == 200, headers


def test_a_listed_origin_is_allowed_and_so_is_its_host(start_server):
    server = start_server("http.cors.enabled=true", "http.cors.allowed_origins=https://app.example")
    answer = server.api.post("one", json=stream(numbers(1), output=DROP), headers={"Origin": "https://app.example"})
    assert (answer.status_code, answer.headers["Access-Control-Allow-Origin"]) == (200, "https://app.example")
    assert server.api.get("one", headers={"Host": "app.example"}).status_code == 200
    assert server.api.get("one", headers=FOREIGN_ORIGINS[0]).status_code == 403


def test_a_server_on_every_interface_has_any_name_and_takes_messages_from_any_page(start_server):
    server = start_server(host="0.0.0.0")
    body = stream({"http_server": {}}, output=DROP)
    assert server.api.post("one", json=body, headers=FOREIGN_ORIGINS[0]).status_code == 403
    assert server.api.post("one", json=body, headers={"Host": "pipelines.example"}).status_code == 200
    assert server.api.post(f"{server.url}/one/post", content="1", headers=FOREIGN_ORIGINS[0]).status_code == 200


@pytest.mark.parametrize("side", ["input", "output"])
def test_an_http_server_with_a_loopback_address_of_its_own_is_guarded(start_config, free_port, side):
    port = free_port()
    cors = {"enabled": True, "allowed_origins": ["https://app.example"]}
    own = {"http_server": {"address": f"127.0.0.1:{port}", "path": "/data", "cors": cors}}
    start_config(config(own, output=DROP) if side == "input" else config(numbers(100), output=own))
    wait_until(lambda: is_listening(port))
    with httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False, timeout=60) as client:
        method = "POST" if side == "input" else "GET"
        callers = [{}, {"Origin": "https://app.example"}, *PAGES]
        codes = [client.request(method, "/data", content="1", headers=headers).status_code for headers in callers]
    assert codes == [200, 200] + [403] * len(PAGES)


def test_the_development_registry_is_guarded(start_binary):
    broker = start_binary("dev-broker", "--port=0", "--registry-port=0")
    url = wait_until(lambda: broker.output().partition("registry: ")[2].strip())
    codes = [httpx.get(f"{url}/subjects", headers=headers, trust_env=False).status_code for headers in [{}, *PAGES]]
    assert codes == [200] + [403] * len(PAGES)


def test_the_bloblang_editor_is_guarded(start_binary, free_port, tmp_path):
    port = free_port()
    editor = start_binary("blobl", "server", "-n", "-p", str(port), "-m", "saved", "--write")
    wait_until(lambda: f"http://localhost:{port}" in editor.errors())
    url, body = f"http://127.0.0.1:{port}/execute", {"mapping": "root = this + 1", "input": "1"}
    answers = [httpx.post(url, json=body, headers=each, trust_env=False, timeout=60) for each in [{}, *PAGES]]
    assert [answer.status_code for answer in answers] == [200] + [403] * len(PAGES)
    assert answers[0].json()["result"] == "2"
    assert (editor.stop(), (tmp_path / "saved").read_text()) == (0, body["mapping"])


def test_a_config_past_the_limit_is_refused(start_server):
    server = start_server()
    answer = server.api.post("one", content="#" * ((4 << 20) + 1))
    assert (answer.status_code, "limit of 4 MiB" in answer.text) == (413, True)
