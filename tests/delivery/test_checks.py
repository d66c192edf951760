"""A check that raises, and a branch of a workflow that fails, make their message fail."""

import pytest

from tests.delivery.helpers import contents, in_batches, with_letters
from tests.streams.helpers import PRINT, config, delivered, lines, parsed, printed

BAD = '{"n":"two"}'
ROWS = f'{{"n":1}}\n{BAD}\n{{"n":3}}\n'


@pytest.fixture
def rows(tmp_path):
    def write(text=ROWS):
        (tmp_path / "rows").write_text(text)
        return {"file": {"paths": ["rows"], **in_batches(10)}}

    return write


def tagged(tag):
    return {**PRINT, "processors": [{"mutation": f'root.tag = "{tag}"'}]}


def test_group_by(run_config, tmp_path, rows):
    groups = [
        {"check": "this.n > 2", "processors": [{"mutation": 'root.tag = "large"'}]},
        {"check": "true", "processors": [{"mutation": 'root.tag = "small"'}]},
    ]
    result = run_config(with_letters(rows(), {"group_by": groups}))
    assert delivered(result) == [{"n": 3, "tag": "large"}, {"n": 1, "tag": "small"}]
    [letter] = lines(tmp_path / "letters")
    assert letter["content"] == BAD
    assert "the check of group 0 failed" in letter["metadata"]["error"]


def test_group_by_gives_a_failed_message_to_a_later_group(run_config, rows):
    groups = [{"check": "this.n > 0"}, {"check": "errored()", "processors": [{"catch": [{"mapping": "root = 0"}]}]}]
    result = run_config(config(rows(), {"mapping": "root.n = this.n * 2"}, {"group_by": groups}))
    assert delivered(result) == [{"n": 2}, {"n": 6}, 0]


COUNT_TO_FIVE = {"check": "this.n < 5", "processors": [{"mutation": "root.n = this.n + 1"}]}


def test_while_goes_on_with_the_rest_of_the_batch(run_config, tmp_path, rows):
    result = run_config(with_letters(rows(f'{BAD}\n{{"n":1}}\n'), {"while": COUNT_TO_FIVE}))
    assert delivered(result) == [{"n": 5}]
    assert contents(lines(tmp_path / "letters")) == [BAD]


@pytest.mark.parametrize(("fields", "results"), [({"max_loops": 2}, [3, 9]), ({"at_least_once": True}, [5, 10])])
def test_while_keeps_its_fields(run_config, fields, results):
    result = run_config(config({"stdin": {}}, {"while": COUNT_TO_FIVE | fields}), '{"n":1}\n{"n":9}\n')
    assert delivered(result) == [{"n": n} for n in results]


SWITCH = {"switch": {"cases": [{"check": "this.n > 2", "output": tagged("large")}, {"output": tagged("small")}]}}


def test_a_switch_output_does_not_go_on_to_a_later_case(run_config, rows):
    result = run_config(config(rows(), output=SWITCH))
    assert (result.returncode, parsed(printed(result))) == (1, [{"n": 1, "tag": "small"}])
    assert "rows, line 2: failed in output: the check of case 0 failed" in result.stderr


def test_under_pass_a_switch_output_does(run_config, rows):
    result = run_config(config(rows(), output=SWITCH, on_error={"action": "pass"}))
    assert {"n": "two", "tag": "small"} in delivered(result)


def workflow(result_map):
    branch = {"processors": [{"mapping": "root = (this.n | this.index(0)) * 2"}], "result_map": result_map}
    return {"workflow": {"branches": {"double": branch}}}


def test_a_workflow_flags_a_message_whose_branch_failed(run_config, tmp_path, rows):
    result = run_config(with_letters(rows(), workflow("root.twice = this")))
    record = {"workflow": {"succeeded": ["double"]}}
    assert delivered(result) == [{"n": 1, "twice": 2, "meta": record}, {"n": 3, "twice": 6, "meta": record}]
    [letter] = lines(tmp_path / "letters")
    assert letter["content"] == BAD
    assert "the branch `double` failed" in letter["metadata"]["error"]


def test_also_if_the_message_has_no_place_for_the_record(run_config, tmp_path, rows):
    source = rows('[1]\n["two"]\n{"n":3}\n{"n":4,"meta":"text"}\n{"n":"five","meta":"text"}\n')
    result = run_config(with_letters(source, workflow("meta twice = this"), {"try": [{"mapping": "root = @twice"}]}))
    assert delivered(result) == [2, 6, 8]
    assert contents(lines(tmp_path / "letters")) == ['["two"]', '{"n":"five","meta":"text"}']


def test_a_catch_leaves_the_record_of_the_failure(run_config, rows):
    [message] = delivered(run_config(config(rows(BAD), workflow("root.twice = this"), {"catch": []})))
    assert list(message["meta"]["workflow"]["failed"]) == ["double"]
