"""The scanners for archives and patterns, and the deprecated `codec`, notice a source that is cut off."""

import gzip
import io
import tarfile
import zlib

import pytest

from tests.files.helpers import failure
from tests.streams.helpers import config, delivered

BLOCK = 512


def tar_of_two():
    """Each file takes two blocks."""
    content = io.BytesIO()
    with tarfile.open(fileobj=content, mode="w", format=tarfile.USTAR_FORMAT) as archive:
        for name in "12":
            member = tarfile.TarInfo(name)
            member.size = 1
            archive.addfile(member, io.BytesIO(name.encode()))
    return content.getvalue()


@pytest.fixture
def read(run_config, tmp_path):
    def run(content, fields, *processors, name="data.tar"):
        (tmp_path / name).write_bytes(content)
        return run_config(config({"file": {"paths": [name], **fields}}, *processors))

    return run


def gunzip(scanner):
    return {"scanner": {"decompress": {"algorithm": "gzip", "into": scanner}}}


TAR = {"scanner": {"tar": {}}}
each_tar_reader = pytest.mark.parametrize("fields", [TAR, {"codec": "tar"}, {"codec": "auto"}])


@each_tar_reader
@pytest.mark.parametrize("size", [2 * BLOCK, BLOCK + 100], ids=["between files", "in the padding"])
def test_a_tar_that_is_cut_off(read, fields, size):
    messages, error = failure(read(tar_of_two()[:size], fields))
    assert messages == [1]
    assert "data.tar, item 2: the tar archive is cut off" in error


@pytest.mark.parametrize("fields", [gunzip({"tar": {}}), {"codec": "gzip/tar"}])
def test_a_whole_tar_needs_nothing_after_its_end_marker(read, fields):
    result = read(gzip.compress(tar_of_two()[: 6 * BLOCK]), fields, {"mapping": "root = [this, @tar_name]"})
    assert delivered(result) == [[1, "1"], [2, "2"]]


def test_the_checksum_of_a_compressed_tar_is_read(read):
    damaged = gzip.compress(tar_of_two())[:-8] + bytes(8)
    assert "checksum" in failure(read(damaged, gunzip({"tar": {}})))[1]


def test_unarchive_flags_a_tar_that_is_cut_off(read):
    result = read(tar_of_two()[: 2 * BLOCK], {"scanner": {"to_the_end": {}}}, {"unarchive": {"format": "tar"}})
    assert (result.returncode, result.stdout) == (1, "")
    assert "the tar archive is cut off" in result.stderr


each_splitter = pytest.mark.parametrize(
    "fields",
    [
        gunzip({"re_match": {"pattern": r"(?m)^\d"}}),
        {"codec": "gzip/lines"},
        {"codec": "pgzip/delim:\n"},
        {"codec": r"gzip/regex:(?m)^\d"},
    ],
)


@each_splitter
def test_the_fragment_before_a_read_error_is_no_message(read, fields):
    compressor = zlib.compressobj(wbits=31)
    messages, error = failure(read(compressor.compress(b"11\n22\n3") + compressor.flush(zlib.Z_SYNC_FLUSH), fields))
    assert messages == [11, 22]
    assert "item 3: the data is cut off" in error


@each_splitter
def test_the_last_message_of_a_whole_source_is_one(read, fields):
    assert delivered(read(gzip.compress(b"11\n22\n3"), fields)) == [11, 22, 3]
