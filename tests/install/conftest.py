"""Builds from a copy of the checkout, as a user would, and leaves the checkout alone."""

import shutil
import sys

import pytest

from tests.install.tools import ROOT, run


@pytest.fixture(scope="session")
def source(tmp_path_factory):
    """The checkout, without what is built in it."""
    unwanted = shutil.ignore_patterns(".*", "build", "dist", "bin", "*.egg-info", "__pycache__")
    return shutil.copytree(ROOT, tmp_path_factory.mktemp("source") / "rp-connect-python", ignore=unwanted)


@pytest.fixture(scope="session")
def dist(source, tmp_path_factory):
    """A folder with the sdist, and a wheel built from that."""
    folder = tmp_path_factory.mktemp("dist")
    run(sys.executable, "-m", "build", "--outdir", folder, source)
    return folder


@pytest.fixture(scope="session")
def wheel(dist):
    (path,) = dist.glob("*.whl")
    return path
