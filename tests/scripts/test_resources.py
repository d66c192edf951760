"""`cache` and `metrics`."""

import urllib.request

import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.script_fixtures import values
from tests.support import is_listening

MODES = ["global", "process"]


@pytest.mark.parametrize("mode", MODES)
def test_a_cache_holds_json_values(run_script, mode):
    script = """
        memo = cache("memo")
        root = [memo.get("k"), memo.get("k", 0), memo.add("k", {"a": (1, "é")}), memo.add("k", 2), memo.get("k")]
        memo.set(5, "text")
        memo.delete("k")
        memo.delete("k")
        root += [memo.get("5"), memo.get("k", "gone")]
    """
    assert values(run_script(script, mode=mode, workers=1)) == [[None, 0, True, False, {"a": [1, "é"]}, "text", "gone"]]


def test_a_cache_is_shared_with_the_engines_components(run_chain):
    chain = [
        {"cache": {"resource": "memo", "operator": "set", "key": "in", "value": "${! content() }"}},
        {"python": {"script": "cache('memo').set('out', [cache('memo').get('in')])"}},
        {"cache": {"resource": "memo", "operator": "get", "key": "out"}},
    ]
    assert values(run_chain(chain, [{"a": 1}])) == [[{"a": 1}]]


def test_an_entry_expires_after_its_ttl(run_script):
    script = """
        import datetime, time
        memo = cache("memo")
        memo.set("short", 1, ttl=0.01)
        memo.set("long", 2, ttl=datetime.timedelta(hours=1))
        while memo.get("short"):
            time.sleep(0.01)
            memo.set("other", 0)  # A memory cache drops old entries when it is written to.
        root = memo.get("long")
    """
    assert values(run_script(script)) == [2]


@pytest.mark.parametrize(
    ("script", "text"),
    [
        ("cache('absent').get('k')", 'no cache resource "absent"'),
        ("cache('memo').get(None)", "key cannot be None"),
        ("cache('memo').set('k', 1, ttl='5s')", "must be a number: got '5s'"),
        ("cache('memo').set('k', 1, ttl=0)", "above zero"),
        ("cache('memo').set('k', object())", "type object"),
        ("metrics.counter('two words').inc()", "a metric's name"),
        ("metrics.counter('seen').inc(-1)", "can only grow"),
        ("metrics.gauge('depth').set('high')", "must be a number"),
    ],
)
def test_a_wrong_use_flags_the_message(run_script, script, text):
    assert text in run_script(script)[0].error


@pytest.mark.parametrize("mode", MODES)
def test_a_users_metrics_are_served_as_prometheus_reads_them(start_config, free_port, wait_until, mode):
    script = """
metrics.counter("orders", country=this["country"]).inc()
metrics.gauge("last_total").set(this["total"])
with metrics.timer("lookup"):
    pass
"""
    port = free_port()
    engine = start_config(
        {
            "input": {"stdin": {}},
            "pipeline": {"threads": 1, "processors": [{"python": {"script": script, "mode": mode, "workers": 1}}]},
            "http": {"address": f"127.0.0.1:{port}"},
        }
    )
    engine.send('{"country":"GB","total":1}\n{"country":"a\\"b","total":2}\n{"country":"GB","total":2.5}\n')
    wait_until(lambda: is_listening(port))
    expected = {("orders_total", "GB"): 2, ("orders_total", 'a"b'): 1, ("last_total", None): 2.5}
    expected["lookup_count", None] = 3

    def is_served():
        with urllib.request.urlopen(f"http://127.0.0.1:{port}/metrics") as response:
            families = text_string_to_metric_families(response.read().decode())
        found = {(s.name, s.labels.get("country")): s.value for family in families for s in family.samples}
        return expected.items() <= found.items()

    wait_until(is_served, timeout=30)
