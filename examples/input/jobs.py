"""A source that is told what became of each item."""

from collections.abc import Iterator


class Jobs:
    def __init__(self, sizes: list[int]) -> None:
        self.status = dict.fromkeys(sizes, "waiting")

    def __iter__(self) -> Iterator[int]:
        return iter(list(self.status))

    def ack(self, item: int) -> None:
        self.status[item] = "done"

    def nack(self, item: int, error: str) -> None:
        self.status[item] = f"failed: {error}"

    def close(self) -> None:
        with open("jobs.txt", "w") as report:
            print(self.status, file=report)
