"""Errors that say where in a value they lie."""

import reprlib


class Mismatch(ValueError):
    """A value does not fit its type. Each level that it passes on the way out adds its step to `path`."""

    def __init__(self, problem: str) -> None:
        self.problem = problem
        self.path = ""

    def __str__(self) -> str:
        return f"{self.path.removeprefix('.'):.200}: {self.problem}" if self.path else self.problem

    def within(self, step: str) -> "Mismatch":
        self.path = step + self.path
        return self


_brief = reprlib.Repr()
_brief.maxlevel, _brief.maxstring, _brief.maxother = 2, 80, 80


def show(value: object) -> str:
    return _brief.repr(value)


def expected(wanted: object, value: object) -> Mismatch:
    return Mismatch(f"expected {wanted}, got {show(value)}")
