"""Builds from a copy of the checkout, as a user would, and leaves the checkout alone."""

import sys

import pytest

from tests.install.tools import copy_checkout, run


@pytest.fixture(scope="session")
def source(tmp_path_factory):
    return copy_checkout(tmp_path_factory.mktemp("source") / "rp-connect-python")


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
