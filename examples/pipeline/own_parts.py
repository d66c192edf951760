from collections import Counter
from collections.abc import AsyncIterator

from rp_connect.pipeline import Pipeline, PipelineContext


class Words:
    async def read(self, ctx: PipelineContext) -> AsyncIterator[str]:
        for word in ctx.get_config("text").split():
            yield word


class Tally:
    name = "tally"

    def __init__(self) -> None:
        self.counts: Counter[str] = Counter()

    async def process(self, word: str, ctx: PipelineContext) -> list[tuple[str, int]]:
        self.counts[word] += 1
        return []

    def drain(self) -> list[tuple[str, int]]:
        counts, self.counts = self.counts, Counter()
        return counts.most_common()


class Bars:
    async def write(self, record: tuple[str, int], ctx: PipelineContext) -> None:
        print(f"{record[0]:4}{'#' * record[1]}")

    async def flush(self, ctx: PipelineContext) -> None:
        print(end="", flush=True)


Pipeline("words", Words(), [Tally()], [Bars()], config={"text": "to be or not to be"}).run_sync()
