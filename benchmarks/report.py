"""Shows results: on the terminal, in the table of docs/performance.md, and as a chart drawn from that table."""

from html import escape
from pathlib import Path

from benchmarks.harness import ROOT, Result, Row

PAGE = ROOT / "docs" / "performance.md"
START, END = "<!-- table: written by `make bench` -->\n", "<!-- end of table -->\n"
COLUMNS = ("Row", "Work", "Against", "Result", "Must", "Aim", "Range; rate; peak memory")
NAME_WIDTH = 26
_LINE = f"{{:<{NAME_WIDTH}}}{{:>18}}{{:>12}}{{:>8}}  {{}}"
HEADING = _LINE.format(COLUMNS[0], *COLUMNS[3:])


def line(row: Row, result: Result) -> str:
    return _LINE.format(row.name, *_figures(row, result))


def write(page: Path, known: list[Row], row: Row, result: Result) -> None:
    """Replace one row of the page's table, keeping the other known rows, and draw the chart again."""
    before, rest = page.read_text(encoding="utf-8").split(START)
    old, after = rest.split(END)
    kept = [text[2:-2].split(" | ") for text in old.splitlines() if text.startswith("|")]
    table = {cells[0]: cells for cells in kept}
    table[row.name] = [row.name, row.work, row.against, *_figures(row, result)]
    present = [each for each in known if each.name in table]

    lines = [COLUMNS, ["---"] * len(COLUMNS), *(table[each.name] for each in present)]
    markdown = "".join(f"| {' | '.join(cells)} |\n" for cells in lines)
    chart = page.with_suffix(".svg")
    picture = f"![The table's ratios, as bars]({chart.name})"
    page.write_text(f"{before}{START}\n{markdown}\n{picture}\n\n{END}{after}", encoding="utf-8")

    ratios = [each for each in present if each.unit == "×" and not each.lower_is_better]
    bars = [(each, float(table[each.name][3].partition("×")[0])) for each in ratios]
    chart.write_text(_chart(bars), encoding="utf-8")


def _figures(row: Row, result: Result) -> list[str]:
    digits = 0 if result.value >= 20 else 2
    value = f"{result.value:.{digits}f}{row.unit}{' (missed)' if row.misses(result.value) else ''}"
    bound = "≤ " if row.lower_is_better else ""
    return [value, *("" if target is None else f"{bound}{target:g}" for target in (row.must, row.aim)), result.detail]


def _chart(bars: list[tuple[Row, float]]) -> str:
    left, width, top, step = 190, 420, 36, 22
    height = top + step * len(bars) + 10
    # One very high ratio must not flatten the rest, so bars stop at ten.
    longest = min(10, max([1, *(ratio for _, ratio in bars)]))
    even = left + width / longest
    shapes = [
        '<rect width="100%" height="100%" fill="white"/>',
        f'<line x1="{even:.0f}" x2="{even:.0f}" y1="{top - 8}" y2="{height - 6}" stroke="#999" stroke-dasharray="3"/>',
        f'<text x="{even:.0f}" y="{top - 14}" text-anchor="middle">1×: as fast as the baseline</text>',
    ]
    for index, (row, ratio) in enumerate(bars):
        y, length = top + step * index, width * min(ratio, longest) / longest
        colour = "#d08a2e" if row.misses(ratio) else "#3572a5"
        label = f"{ratio:.2f}× {escape(row.against.replace('`', ''))}"
        shapes += [
            f'<text x="{left - 8}" y="{y + 12}" text-anchor="end">{escape(row.name)}</text>',
            f'<rect x="{left}" y="{y}" width="{length:.0f}" height="16" fill="{colour}"/>',
            f'<text x="{max(left + length, even) + 6:.0f}" y="{y + 12}">{label}</text>',
        ]
    size = f'width="{left + width + 300}" height="{height}"'
    opening = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="12">'
    return "\n".join([opening, *shapes, "</svg>\n"])
