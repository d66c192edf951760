import base64
import http.server
import os
import threading
import urllib.request

import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.pushgateway_server import pushgateway
from tests.support import is_listening

TEXT = 'a "quoted" \\ line\nbreak'
PROCESSORS = [
    {"metric": {"type": "counter_by", "name": "spent", "value": "1.25", "labels": {"path": TEXT}}},
    {"metric": {"type": "gauge", "name": "queue.depth", "value": "2.5"}},
    {"metric": {"type": "timing", "name": "wait", "value": "20000000"}},
]


def config(**fields):
    return {
        "input": {"stdin": {}},
        "pipeline": {"processors": PROCESSORS},
        "output": {"stdout": {}},
        "http": {"enabled": False},
        "metrics": {"prometheus": fields},
    }


def samples(text):
    found = {}
    for family in text_string_to_metric_families(text):
        for sample in family.samples:
            found.setdefault(sample.name, []).append(sample)
    return found


@pytest.fixture(autouse=True)
def own_cache_directory(monkeypatch, tmp_path):
    """Where the ids of instances are kept."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("HOME", str(tmp_path / "cache"))


@pytest.fixture
def gateway():
    """A Pushgateway that notes each request, and answers with `status`."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_PUT(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            server.pushes.append((self.path, self.headers["Authorization"], body))
            self.send_response(server.status)
            self.end_headers()

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.pushes, server.status, server.address = [], 200, f"127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def test_metrics_are_served_by_default(start_config, free_port, wait_until):
    port = free_port()
    served = config() | {"http": {"address": f"127.0.0.1:{port}"}}
    del served["metrics"]
    engine = start_config(served)
    engine.send("one\ntwo\n")
    wait_until(lambda: engine.output().count("\n") >= 2 and "two" in engine.output() and is_listening(port))

    for path in ("metrics", "stats"):
        with urllib.request.urlopen(f"http://127.0.0.1:{port}/{path}") as response:
            found = samples(response.read().decode())
        (spent,) = found["spent_total"]
        assert (spent.value, spent.labels["exported_path"]) == (2.5, TEXT)
        assert found["queue_depth"][0].value == 2.5
        assert {each.labels["quantile"]: each.value for each in found["wait"]} == {"0.5": 2e7, "0.9": 2e7, "0.99": 2e7}
        assert found["input_received_total"][0].value == 2
        assert not {"go_goroutines", "process_open_fds"} & set(found)


def test_histograms_and_runtime_metrics_reach_the_file(run_config, tmp_path):
    fields = {"use_histogram_timing": True, "histogram_buckets": [0.01, 0.1], "file_output_path": "out.prom"}
    assert run_config(config(**fields, add_go_metrics=True, add_process_metrics=True), "one\n").returncode == 0

    found = samples((tmp_path / "out.prom").read_text())
    assert {each.labels["le"]: each.value for each in found["wait_bucket"]} == {"0.01": 0, "0.1": 1, "+Inf": 1}
    assert found["wait_sum"][0].value == 0.02
    assert {"go_goroutines", "process_open_fds"} <= set(found)


def test_quantiles_can_be_chosen(run_config, tmp_path):
    objectives = [{"quantile": 0.75, "error": 0.01}]
    run_config(config(summary_quantiles_objectives=objectives, file_output_path="out.prom"), "one\n")
    assert [each.labels["quantile"] for each in samples((tmp_path / "out.prom").read_text())["wait"]] == ["0.75"]


def test_metrics_are_pushed_at_shutdown(run_config, gateway):
    login = {"username": "ada", "password": "s3cret"}
    run_config(config(push_url=f"http://{gateway.address}", push_job_name="night", push_basic_auth=login), "one\n")

    ((path, authorization, body),) = gateway.pushes
    assert path.startswith("/metrics/job/night/instance/")
    assert authorization == "Basic " + base64.b64encode(b"ada:s3cret").decode()
    assert b"queue_depth" in body


def test_copies_push_apart_and_a_later_run_takes_an_idle_ones_place(
    start_config, run_config, gateway, wait_until, tmp_path
):
    def paths():
        return {path for path, _, _ in gateway.pushes}

    def age_the_ids():
        for path in (tmp_path / "cache").rglob("push/*/*"):
            os.utime(path, (0, 0))

    pushing = config(push_url=gateway.address)
    running = start_config(pushing)
    running.send("one\n")
    wait_until(running.output)
    age_the_ids()
    for _ in range(2):
        run_config(pushing, "one\n")
    running.stop()
    assert len(paths()) == 3

    age_the_ids()
    run_config(pushing, "one\n")
    assert (len(gateway.pushes), len(paths())) == (4, 3)

    run_config(config(push_url=gateway.address, push_instance="pod-7"), "one\n")
    assert gateway.pushes[-1][0] == "/metrics/job/benthos_push/instance/pod-7"


@pytest.mark.full
def test_a_real_gateway_keeps_each_copy_and_labels_named_like_its_own(run_config, tmp_path):
    labels = {"job": "${! content() }", "instance": "db1", "exported_job": "taken"}
    with pushgateway(tmp_path) as url:
        pushing = config(push_url=url, push_job_name="night")
        pushing["pipeline"] = {"processors": [{"metric": {"type": "counter", "name": "done", "labels": labels}}]}
        for work in ("bake", "pack"):
            assert "Failed to push" not in run_config(pushing, f"{work}\n").stderr
        with urllib.request.urlopen(f"{url}/metrics") as response:
            done = samples(response.read().decode())["done_total"]
    names = ("job", "exported_job", "exported_exported_job", "exported_instance")
    assert sorted([each.labels[name] for name in names] for each in done) == [
        ["night", "taken", work, "db1"] for work in ("bake", "pack")
    ]


def test_pushes_go_on_after_a_refusal_and_keep_the_password_out_of_the_log(start_config, gateway, wait_until):
    gateway.status = 500
    engine = start_config(
        config(push_url=f"http://ada:s3cret@{gateway.address}", push_interval="20ms", push_instance="")
    )
    wait_until(lambda: len(gateway.pushes) >= 3)

    assert gateway.pushes[0][:2] == ("/metrics/job/benthos_push", "Basic " + base64.b64encode(b"ada:s3cret").decode())
    assert "Failed to push metrics" in engine.errors()
    assert "s3cret" not in engine.errors()


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"histogram_buckets": [1, 0.5]}, "histogram_buckets must rise"),
        ({"summary_quantiles_objectives": [{"quantile": 99, "error": 0.1}]}, "from 0 to 1"),
        ({"push_interval": "0s"}, "push_interval must be above zero"),
        ({"push_interval": "often"}, "push_interval"),
    ],
)
def test_a_wrong_value_stops_the_start(run_config, gateway, fields, message):
    result = run_config(config(**fields, push_url=f"http://{gateway.address}"), "one\n")
    assert (result.returncode, result.stdout) == (1, "")
    assert message in result.stderr
