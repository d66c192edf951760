import itertools
import sys

import pytest

from tests.support import Background


@pytest.fixture
def start_program(tmp_path):
    """`start_program(code, *args)` runs a script that has every name of the package, in `tmp_path`."""
    started, numbers = [], itertools.count()

    def start(code, *args):
        script = tmp_path / f"program{next(numbers)}.py"
        script.write_text(f"import asyncio, itertools, os, sys, time\nfrom rp_connect.pipeline import *\n{code}")
        started.append(Background([sys.executable, script, *map(str, args)], script, cwd=tmp_path))
        return started[-1]

    yield start
    for process in started:
        process.close()
        print(process.errors()[-5000:], file=sys.stderr)
