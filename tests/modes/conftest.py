import sys

import pytest

from tests.modes.helpers import MODES, batches, pipeline, results


def pytest_collection_modifyitems(items):
    """Leave out the one pair that is refused, which test_finding.py checks: `isolated` on Python 3.11."""

    def is_refused(item):
        params = item.callspec.params if hasattr(item, "callspec") and item.path.parent.name == "modes" else {}
        return params.get("mode") == "isolated" and params.get("python_exe") == "default"

    if sys.version_info < (3, 12):
        items[:] = [item for item in items if not is_refused(item)]


@pytest.fixture(params=MODES)
def mode(request):
    return request.param


@pytest.fixture
def process(run_config):
    """`process(values, *processors)` sends the values as one batch, and gives the `results` of a run that succeeds."""

    def process(values, *processors, **sections):
        done = run_config(pipeline(*processors, **sections), batches(values))
        assert done.returncode == 0, done.stderr
        return results(done.stdout)

    return process
