"""Series are bounded, and end with their stream, whatever the exporter."""

import json
import re
import urllib.request

import pytest

from tests.support import is_listening

LIMIT, COUNT = 10_000, 12_000
SOURCES = {
    "python": {"python": {"script": 'metrics.counter("visits", site="shop", user=this).inc()'}},
    "metric": {"metric": {"type": "counter", "name": "visits", "labels": {"site": "shop", "user": "${! content() }"}}},
}


def stream(count, processor):
    source = {"generate": {"mapping": "root = counter()", "interval": "", "count": count, "batch_size": 500}}
    return {"input": source, "pipeline": {"processors": [processor]}, "output": {"drop": {}}}


@pytest.fixture
def serve_streams(start_binary, write_config, free_port, wait_until):
    """`serve_streams(metrics)` starts `streams` mode, and gives `call(method, path, body)` and the process."""

    def serve(metrics):
        port = free_port()
        engine = start_binary(
            "streams", "-o", write_config({"http": {"address": f"127.0.0.1:{port}"}, "metrics": metrics})
        )

        def call(method, path, body=None):
            data, headers = body and json.dumps(body).encode(), {"Content-Type": "application/json"}
            request = urllib.request.Request(f"http://127.0.0.1:{port}{path}", data, headers, method=method)
            with urllib.request.urlopen(request) as response:
                return response.read().decode()

        wait_until(lambda: is_listening(port) and "Launching" in engine.output() + engine.errors())
        return call, engine

    return serve


def series(page):
    """Return the value of each series, from Prometheus's format or from JSON."""
    if page.startswith("{"):
        return json.loads(page)
    pairs = (line.rsplit(" ", 1) for line in page.splitlines() if not line.startswith("#"))
    return {name: float(value) for name, value in pairs}


def visits(page):
    return {name: value for name, value in series(page).items() if name.startswith("visits{")}


@pytest.mark.parametrize(("exporter", "source"), [("prometheus", "python"), ("json_api", "metric")])
def test_values_past_the_limit_share_one_series(serve_streams, wait_until, exporter, source):
    call, engine = serve_streams({exporter: {}})
    call("POST", "/streams/one", stream(COUNT, SOURCES[source]))
    wait_until(lambda: not json.loads(call("GET", "/streams"))["one"]["active"])

    for path in ("/metrics", "/streams/one/stats"):
        found = visits(call("GET", path))
        assert (len(found), sum(found.values())) == (LIMIT + 1, COUNT)
        (overflow,) = (name for name, value in found.items() if value > 1)
        assert 'site="shop",stream="one",user="_overflow"' in overflow
    assert engine.errors().count("visits has too many label values") == 1


@pytest.mark.parametrize(
    ("user", "most"), [("this", LIMIT + 1), ("str(this) * 3000", LIMIT / 5)], ids=["short", "long"]
)
def test_a_plain_run_is_bounded_too(run_config, user, most):
    step = {"python": {"script": f'metrics.gauge("level", user={user}).set(1)'}}
    done = run_config(stream(COUNT, step) | {"http": {"enabled": False}, "metrics": {"logger": {}}})
    log = done.stdout + done.stderr
    assert 100 < log.count("name=level ") <= most
    assert "New values of user" in log


def test_names_that_are_made_from_data_are_bounded(run_config):
    step = {"python": {"script": 'metrics.counter(f"user_{this}").inc()'}}
    done = run_config(stream(1500, step) | {"http": {"enabled": False}, "metrics": {"logger": {}}})
    log = done.stdout + done.stderr
    assert log.count("name=user_") == 1000
    assert log.count("any later new metric are left out") == 1


@pytest.mark.parametrize("exporter", ["prometheus", "json_api"])
def test_a_deleted_stream_takes_its_series_with_it(serve_streams, wait_until, exporter):
    call, _ = serve_streams({exporter: {}})
    for name in ("kept", "gone"):
        call("POST", f"/streams/{name}", stream(2, SOURCES["metric"]))
    call("POST", "/streams/changed", stream(2, {"metric": {"type": "counter", "name": "before"}}))
    wait_until(lambda: not any(each["active"] for each in json.loads(call("GET", "/streams")).values()))
    before = series(call("GET", "/metrics"))
    assert [name for name in before if 'stream="gone"' in name]

    call("DELETE", "/streams/gone")
    assert set(series(call("GET", "/metrics"))) == {name for name in before if 'stream="gone"' not in name}

    call("PUT", "/streams/changed", stream(2, {"metric": {"type": "counter", "name": "after"}}))
    assert {name.partition("{")[0] for name in series(call("GET", "/metrics"))} & {"before", "after"} == {"after"}

    # The name is free for another kind, and the id starts from nothing.
    call("POST", "/streams/gone", stream(1, {"metric": {"type": "gauge", "name": "before", "value": "7"}}))
    wait_until(lambda: [v for name, v in series(call("GET", "/metrics")).items() if name.startswith("before{")] == [7])


def test_a_series_that_streams_share_lasts_until_the_last_is_deleted(serve_streams, wait_until):
    call, _ = serve_streams({"prometheus": {}, "mapping": "meta stream = deleted()"})
    for name in ("one", "two"):
        call("POST", f"/streams/{name}", stream(1, SOURCES["metric"]))
    wait_until(lambda: list(visits(call("GET", "/metrics")).values()) == [2])
    call("DELETE", "/streams/one")
    assert list(visits(call("GET", "/metrics")).values()) == [2]
    call("DELETE", "/streams/two")
    assert visits(call("GET", "/metrics")) == {}


def test_an_exporter_that_is_never_scraped_forgets_a_deleted_stream(serve_streams, wait_until):
    call, engine = serve_streams({"logger": {"push_interval": "100ms"}})
    for name in ("kept", "gone"):
        call("POST", f"/streams/{name}", stream(1, {"metric": {"type": "counter", "name": name}}))

    def latest():
        return re.findall(r" name=(kept|gone) ", engine.errors())[-4:]

    wait_until(lambda: "gone" in latest())
    call("DELETE", "/streams/gone")
    wait_until(lambda: latest() == ["kept"] * 4, timeout=30)
