import pytest

from tests.streams.output_forms import write_numbers


@pytest.fixture
def write(run_config, tmp_path):
    """`write(output, count)` sends that many numbers to an output, and gives what it recorded and rejected."""
    return lambda *arguments, **options: write_numbers(run_config, tmp_path, *arguments, **options)
