"""A unit test may call a function with no engine around it."""

import subprocess
import sys

FUNCTION = """
import logging
from rp_connect import cache, metrics

def step(order):
    metrics.counter("orders", country="GB").inc()
    metrics.gauge("total").set(order)
    with metrics.timer("work"):
        logging.getLogger(__name__).warning("logged")
    return order + 1
"""


def call(code):
    return subprocess.run([sys.executable, "-c", FUNCTION + code], capture_output=True, text=True)


def test_metrics_and_logging_run():
    done = call("print(step(1))")
    assert (done.stdout, done.stderr) == ("2\n", "logged\n")


def test_a_wrong_metric_is_still_refused():
    assert "can only grow" in call("metrics.counter('orders').inc(-1)").stderr


def test_a_cache_says_how_to_get_one():
    assert "rp_connect.testing.run_config" in call("cache('visits').get('key')").stderr
