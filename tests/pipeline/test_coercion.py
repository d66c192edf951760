"""`TypeCoercion` gives the value that was meant, or an error that names the cure."""

import re
from datetime import date, datetime, time
from decimal import Decimal

import pytest

from rp_connect.pipeline import (
    CallbackSink,
    ConfigurationError,
    CSVSource,
    FilterStage,
    JSONLSink,
    MapStage,
    RetryStage,
    TypeCoercion,
    ValidationError,
)
from tests.pipeline.helpers import build, collect, process


@pytest.mark.parametrize(
    ("to", "value", "expected"),
    [
        (int, " 12\xa0", 12),
        (int, "007", 7),
        (int, 3.0, 3),
        (int, "12.0", 12),
        (int, "9007199254740993.00", 9007199254740993),
        *[(to, "\N{MINUS SIGN}2", to(-2)) for to in (int, float, Decimal)],
        (float, " 1.5 ", 1.5),
        (float, "1.234", 1.234),
        (float, "1e5", 100_000.0),
        (float, "NaN", float("nan")),
        (float, "-inf", float("-inf")),
        (Decimal, 0.1, Decimal("0.1")),
        (Decimal, "1.10", Decimal("1.10")),
        (date, "2026-01-02 ", date(2026, 1, 2)),
        (time, "10:30:00.5", time(10, 30, 0, 500_000)),
        (datetime, "2026-01-02 10:30:00.5", datetime(2026, 1, 2, 10, 30, 0, 500_000)),
        (str, 5, "5"),
        *[(bool, text, True) for text in ("TRUE", " yes", "1", 1)],
        *[(bool, text, False) for text in ("False", "NO", "0", 0)],
        *[(to, empty, None) for to in (int, float, Decimal, bool, date) for empty in ("", " ", None)],
        (str, None, None),
        (str, "", ""),
        (lambda text: text or 0, "", 0),
    ],
)
def test_values(to, value, expected):
    assert repr(process(TypeCoercion({"a": to, "absent": int}), {"a": value})) == repr([{"a": expected}])


@pytest.mark.parametrize(
    ("to", "value", "cure"),
    [
        (float, "12,50", "give decimal=',' if it is 12.50"),
        (float, "1,100.00", "give decimal='.', thousands=',' if it is 1100.00"),
        (Decimal, "1.100,00", "give decimal=',', thousands='.' if it is 1100.00"),
        (int, "1,234", "give decimal=',' if it is 1.234, or thousands=',' if it is 1234"),
        (int, "1.000", "give decimal='.' if it is 1.000, or thousands='.' if it is 1000"),
        *[(to, "1_000", "give thousands='_'") for to in (int, float, Decimal)],
        *[(to, "2026_01", "it is no plain number") for to in (int, float, Decimal)],
        *[(int, text, "it is not written as a whole number") for text in ("1.5", "1e5", "1.23457E+11", "nan")],
        (int, 3.5, "it has a fraction"),
        (float, "n/a", "it is no plain number"),
        (float, "1e999", "it is too large for a float"),
        (bool, "maybe", "write true, false"),
        (bool, 2, "write true, false"),
        (date, "01/02/2026", "it is not ISO 8601"),
        (time, "10.30", "it is not ISO 8601"),
        (datetime, "2026-01-02 10.30", "it is not ISO 8601"),
    ],
)
def test_a_value_is_never_guessed_at(to, value, cure, caplog):
    with pytest.raises(ValidationError, match=re.escape(f"field 'a' to {to.__name__}: got {value!r}; {cure}")):
        collect([{"a": value}], TypeCoercion({"a": to}))
    assert collect([{"a": value}] * 2, TypeCoercion({"a": to}, strict=False)) == [{"a": value}] * 2
    assert "left 2 value(s) of 'a' unconverted" in caplog.text


def test_an_empty_cell_stays_if_not_strict():
    assert collect([{"a": ""}], TypeCoercion({"a": int}, strict=False)) == [{"a": ""}]


@pytest.mark.parametrize("to", [float, Decimal])
@pytest.mark.parametrize(
    ("marks", "read", "refused"),
    [
        ({"decimal": ","}, {"12,50": "12.50", "1,234": "1.234", "7": "7", 1.5: "1.5"}, ["1.234", "12.5", "1,2,3"]),
        ({"thousands": ","}, {"1,100.00": "1100", "12,34,567": "1234567", "1.234": "1.234"}, ["12,50", "0,123"]),
        ({"thousands": "."}, {"1.234": "1234", "-1.234,5": "-1234.5"}, ["12.50", "1234.567", "1,100.00"]),
        ({"decimal": ",", "thousands": " "}, {"1 234,5": "1234.5", "1\u202f234": "1234"}, ["1 2", "1.5"]),
        ({"thousands": "'"}, {"1\u2019234.5": "1234.5"}, ["1,5"]),
    ],
)
def test_the_marks_of_numbers(to, marks, read, refused):
    pipeline, out = build([{"a": text} for text in [*read, *refused]], TypeCoercion({"a": to}, **marks))
    pipeline.set_error_strategy("dead_letter").run_sync()
    assert out == [{"a": to(number)} for number in read.values()]
    assert [letter["record"]["a"] for letter in pipeline.dead_letter_queue] == refused


def test_the_marks_of_whole_numbers():
    assert process(TypeCoercion({"a": int}, thousands="."), {"a": "1.000"}) == [{"a": 1000}]
    assert process(TypeCoercion({"a": int}, decimal="."), {"a": "1.000"}) == [{"a": 1}]
    with pytest.raises(ConfigurationError, match="decimal must be"):
        TypeCoercion({"a": int}, decimal=",", thousands=",")


@pytest.mark.parametrize("to", [float, Decimal])
def test_a_point_before_three_digits_is_in_doubt_in_a_file_with_semicolons(tmp_path, to):
    def amounts(*texts, **marks):
        (tmp_path / "a.csv").write_text("id;amount\n" + "".join(f"1;{text}\n" for text in texts))
        return [row["amount"] for row in collect(CSVSource(tmp_path / "a.csv"), TypeCoercion({"amount": to}, **marks))]

    with pytest.raises(ValidationError, match=r"got '1\.234'.*or thousands='\.' if it is 1234"):
        amounts("7", "1.234")
    assert amounts("1.234", thousands=".") == [1234]
    assert amounts("1.234", decimal=".") == amounts("0.125", "1.234")[1:] == [to("1.234")]


def test_a_name_in_another_case_fails_at_the_first_record():
    pipeline, out = build([{"AMOUNT": "1"}], TypeCoercion({"amount": float}))
    with pytest.raises(ValidationError, match="field 'amount': the record has 'AMOUNT'; use that name"):
        pipeline.run_sync()
    assert out == []


@pytest.mark.parametrize("strategy", ["raise", "skip"])
@pytest.mark.parametrize("wrap", [lambda stage: stage, RetryStage])
def test_a_field_that_no_record_has_fails_the_run_and_leaves_the_earlier_file(tmp_path, strategy, wrap):
    (path := tmp_path / "out").write_text("earlier")
    with pytest.raises(ValidationError, match=r"found 'age' in no record\. The first has 'years'"):
        collect([{"years": "1"}], wrap(TypeCoercion({"age": int})), sinks=[JSONLSink(path)], on_error=strategy)
    assert path.read_text() == "earlier"


def test_a_field_that_no_record_has_leaves_no_new_file(tmp_path):
    with pytest.raises(ValidationError, match="found 'age' in no record"):
        collect([{"years": "1"}], TypeCoercion({"age": int}), sinks=[JSONLSink(tmp_path / "out")])
    assert not list(tmp_path.iterdir())


def test_a_column_that_a_csv_file_lacks_fails_at_once_unless_a_function_may_add_it(tmp_path):
    (path := tmp_path / "in.csv").write_text("years\n1\n2\n")
    written = []
    with pytest.raises(ValidationError, match="found 'age' in no record"):
        collect(CSVSource(path), FilterStage(bool), TypeCoercion({"age": int}), sinks=[CallbackSink(written.append)])
    assert not written
    add = MapStage(lambda row: {"age": "2"} if row["years"] == "2" else row)
    assert collect(CSVSource(path), add, TypeCoercion({"age": int})) == [{"years": "1"}, {"age": 2}]


def test_a_field_may_be_absent_from_some_records_or_if_not_strict_from_all(caplog):
    collect([], TypeCoercion({"age": int}))
    assert collect([{"name": "Al"}, {"age": "1"}], TypeCoercion({"age": int})) == [{"name": "Al"}, {"age": 1}]
    assert not caplog.text
    collect([{"Age": "1"}], TypeCoercion({"age": int}, strict=False))
    assert "found 'age' in no record. The first has 'Age'" in caplog.text
