"""The `file` and `stdin` inputs, with each scanner but CSV's."""

import gzip
import io
import json
import os
import tarfile

import httpx
import pytest

from tests.files.helpers import BATCHED, LINES, csv_input, failure, file, stdin
from tests.streams.helpers import config, delivered, logged, parsed, printed, python, stream
from tests.support import is_listening

TEXT = {"mapping": "root = [content().string()]"}
DOCUMENTS, ARRAY = {"json_documents": {}}, {"json_array": {}}
GZIP = {"decompress": {"algorithm": "gzip", "into": LINES}}


def tar_of(*contents):
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w") as writer:
        for number, content in enumerate(contents):
            member = tarfile.TarInfo(f"{number}.json")
            member.size = len(content)
            writer.addfile(member, io.BytesIO(content))
    return archive.getvalue()


@pytest.mark.parametrize("source", [{"file": {"paths": ["in"]}}, {"stdin": {}}, stdin(BATCHED)], ids=str)
@pytest.mark.parametrize("size", [3 << 20, pytest.param(256 << 20, marks=pytest.mark.full)])
def test_a_long_line_is_read_whole(run_config, tmp_path, source, size):
    text = f"a\n{'x' * size}\nbc\n"
    (tmp_path / "in").write_text(text)
    assert delivered(run_config(config(source, {"mapping": "root = content().length()"}), text)) == [1, size, 2]


@pytest.mark.parametrize(
    ("scanner", "content", "cause"),
    [
        ({"lines": {"max_buffer_size": 4}}, b"1\n2\n33333\n4\n", "line 3: it is longer than max_buffer_size (4 bytes)"),
        ({"batched_lines": {"max_buffer_size": 4}}, b"1\n\n2\n33333\n4\n", "line 4: it is longer than max_buffer_size"),
        (DOCUMENTS, b"1\n2\n{oops}\n4\n", "line 3: invalid JSON: invalid character 'o'"),
        (DOCUMENTS, b'1\n2\n{"a":', "line 3: the JSON is cut off"),
        (DOCUMENTS, b'1\n2\n"caf\xe9"\n', "line 3: the text is not UTF-8"),
        (ARRAY, b"[1,\n2,\noops, 4]", "line 3: after item 2, invalid JSON"),
        (ARRAY, b"[1,\n2,\n", "line 3: after item 2, the JSON is cut off"),
        (ARRAY, b'[1, 2]\n{"a": 3}', "line 2: the JSON is not an array: use the `json_documents` scanner"),
        (GZIP, gzip.compress(b"1\n2\n34", 0, mtime=0)[:-9], "line 3: the data is cut off"),
        ({"tar": {}}, tar_of(b"1", b"2", b"345")[: 5 * 512 + 1], "item 3: the data is cut off"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
@pytest.mark.parametrize("name", ["in", "standard input"])
def test_a_read_error_follows_what_came_before_it(run_config, tmp_path, scanner, content, cause, name):
    (tmp_path / "in").write_bytes(content)
    (tmp_path / "later").write_bytes(content)
    source = file("in", "later", scanner=scanner, delete_on_finish=True) if name == "in" else stdin(scanner)
    result = run_config(config(source), content)
    assert (result.returncode, result.stdout) == (1, b"1\n2\n")
    assert f"{name}, {cause}" in result.stderr.decode().splitlines()[-1]
    assert (tmp_path / "in").exists()


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"scanner": GZIP}, "in: gzip: invalid header"),
        ({"scanner": {"switch": [{"re_match_name": "csv$", "scanner": LINES}]}}, "in: source details did not match"),
        ({"scanner": {"re_match": {"pattern": "b", "max_buffer_size": 4}}}, "in, item 1: it is longer than"),
        ({"codec": "lines", "max_buffer": 4}, "than max_buffer"),
    ],
)
def test_an_error_of_the_engines_scanners_is_no_clean_end(run_config, tmp_path, fields, cause):
    (tmp_path / "in").write_text("a" * 10_000)
    assert cause in failure(run_config(config({"file": {"paths": ["in"], **fields}})))[1]


@pytest.mark.parametrize(
    ("fields", "content"),
    [
        ({"scanner": GZIP}, gzip.compress(b"1\n2\n")),
        ({"scanner": {"decompress": {"algorithm": "gzip", "into": {"tar": {}}}}}, gzip.compress(tar_of(b"1", b"2"))),
        ({"scanner": {"re_match": {"pattern": r"\d"}}}, b"12"),
        ({"scanner": {"chunker": {"size": 1}}}, b"12"),
        ({"scanner": {"switch": [{"re_match_name": "^in$", "scanner": ARRAY}]}}, b"[1, 2]"),
        ({"scanner": {"skip_bom": {"into": {"to_the_end": {}}}}}, b"\xef\xbb\xbf1\n2"),
        ({"scanner": {"lines": {"custom_delimiter": "--", "omit_empty": True}}}, b"1----2--"),
        ({"codec": "gzip/delim:;"}, gzip.compress(b"1;2")),
    ],
    ids=lambda value: json.dumps(value) if isinstance(value, dict) else "",
)
def test_each_scanner_reads_a_file_that_is_then_deleted(run_config, tmp_path, fields, content):
    (tmp_path / "in").write_bytes(content)
    assert delivered(run_config(config({"file": {"paths": ["in"], "delete_on_finish": True, **fields}}))) == [1, 2]
    assert not (tmp_path / "in").exists()


def test_compressed_files_are_closed(run_config, tmp_path):
    for number in range(200):
        (tmp_path / f"{number}.gz").write_bytes(gzip.compress(b"1\n"))
    count = python("import os\nroot = len(os.listdir('/dev/fd'))")
    assert max(delivered(run_config(config(file("*.gz", scanner=GZIP), count), env={"GOGC": "off"}))) < 100


def test_a_file_with_a_rejected_message_is_kept(run_config, tmp_path):
    (tmp_path / "in").write_text("1\n")
    result = run_config(config(file("in", delete_on_finish=True, auto_replay_nacks=False), output={"reject": "no"}))
    assert result.returncode == 0
    assert (tmp_path / "in").exists()


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        (file("good", "absent"), "cannot read absent: no such file or directory"),
        (file("good", "folder"), "cannot read folder: it is a directory"),
        (file("good", "*.json"), 'no file matches "*.json"'),
        (file("absent", delete_on_finish=True), "cannot read absent"),
        (file("[a"), "cannot read [a: syntax error in pattern"),
        (file(), "`paths` names no file"),
        (csv_input("*.csv"), 'no file matches "*.csv"'),
        ({"sequence": {"inputs": [file("absent")]}}, "cannot read absent"),
    ],
)
def test_a_path_that_cannot_be_read_ends_the_run_before_any_message(run_config, tmp_path, source, cause):
    (tmp_path / "good").write_text("1\n")
    (tmp_path / "folder").mkdir()
    messages, reason = failure(run_config(config(source)))
    assert messages == []
    assert cause in reason


def test_an_empty_inbox_is_only_a_warning(run_config):
    result = run_config(config(file("*.json", delete_on_finish=True)))
    assert delivered(result) == []
    assert "no file matches" in logged(result)


def test_patterns_give_each_file_once_and_in_order_with_its_metadata(run_config, tmp_path):
    paths = ["in/z", *(f"in/deep/{letter}" for letter in "abcdefgh")]
    (tmp_path / "in/deep").mkdir(parents=True)
    for path in paths:
        (tmp_path / path).write_text("1\n")
        os.utime(tmp_path / path, (0, 86400))
    assert delivered(run_config(config(file("in/*", "in/**"), {"mapping": "root = @"}))) == [
        {"path": path, "mod_time_unix": 86400, "mod_time": "1970-01-02T00:00:00Z"} for path in paths
    ]


@pytest.mark.parametrize("scanner", [LINES, BATCHED, DOCUMENTS, ARRAY], ids=str)
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_byte_order_mark_and_crlf_change_nothing(run_config, scanner, encoding):
    text = '[{"a":"é"},\r\n2]\r\n' if scanner is ARRAY else '{"a":"é"}\r\n2\r\n'
    assert run_config(config(stdin(scanner)), text.encode(encoding)).stdout.decode() == '{"a":"é"}\n2\n'


def test_a_text_job_gets_blank_lines(run_config):
    assert delivered(run_config(config({"stdin": {}}, TEXT), "a\n\n \nb\n\n")) == [["a"], [""], [" "], ["b"], [""]]


@pytest.mark.parametrize("scanner", [BATCHED, DOCUMENTS], ids=str)
def test_other_scanners_skip_blank_lines(run_config, scanner):
    assert delivered(run_config(config(stdin(scanner)), "\n1\n\n \n2\n\n")) == [1, 2]


@pytest.mark.parametrize("scanner", [LINES, BATCHED, DOCUMENTS, ARRAY], ids=str)
def test_an_empty_file_has_no_messages(run_config, tmp_path, scanner):
    (tmp_path / "in").touch()
    assert delivered(run_config(config(file("in", scanner=scanner)))) == []


@pytest.mark.parametrize(
    ("source", "text"),
    [(stdin(), "1\n2"), (file("/dev/stdin"), "1\n2"), (stdin(DOCUMENTS), "1\n["), (stdin(ARRAY), "[1,")],
)
def test_a_signal_stops_a_run_that_waits_for_the_rest_of_a_message(start_config, wait_until, source, text):
    # A `python` input gives nothing until the process is handling signals.
    engine = start_config(config({"broker": {"inputs": [source, python("read = [1]")]}}))
    engine.send(text)
    wait_until(lambda: printed(engine) == "1\n1\n")
    assert (engine.stop(), printed(engine)) == (0, "1\n1\n")


def test_a_named_pipe_is_read_once_it_has_a_writer(start_config, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    engine = start_config(config(file("pipe")))
    (tmp_path / "pipe").write_text("1\n2")
    assert (engine.wait(60), parsed(printed(engine))) == (0, [1, 2])


def test_a_new_stdin_input_goes_on_where_the_old_one_stopped(start_binary, wait_until, free_port):
    port = free_port()
    engine = start_binary("streams", "--set", f"http.address=127.0.0.1:{port}")
    wait_until(lambda: is_listening(port))

    def run_stream(method, version):
        body = stream({"stdin": {}}, {"mapping": f'root = ["{version}", this]'})
        httpx.request(method, f"http://127.0.0.1:{port}/streams/one", json=body, timeout=60).raise_for_status()

    run_stream("POST", "old")
    engine.send("1\n2")
    wait_until(lambda: printed(engine))
    run_stream("PUT", "new")
    engine.send("3\n4\n")
    wait_until(lambda: "4]" in printed(engine))
    assert parsed(printed(engine)) == [["old", 1], ["new", 23], ["new", 4]]
