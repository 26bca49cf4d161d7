"""Results as Markdown, and as the chart in docs/performance.md."""

import re
from collections.abc import Iterable, Iterator

from .harness import ROOT, Result
from .shown import is_shown

PAGE = ROOT / "docs" / "performance.md"
HEADER = "| work | beside | ours | theirs | unit | ratio | target |\n| --- | --- | ---: | ---: | --- | ---: | --- |"


def figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def line(result: Result) -> str:
    ratio = f"{figure(result.peer / result.ours)}×"
    target = "" if result.target is None else f"{result.target:g}×"
    if result.at_most is not None:
        ratio, target = f"{figure(result.ours / result.peer)}× its cost", f"at most {result.at_most:g}×"
    if result.met is False:
        target += " **missed**"
    cells = [result.work, result.beside, figure(result.ours), figure(result.peer), result.unit, ratio, target]
    return f"| {' | '.join(cells)} |"


def lines(found: Iterable[Result | str]) -> Iterator[str]:
    in_table = False
    for item in found:
        if isinstance(item, Result) and not in_table:
            yield HEADER
        in_table = isinstance(item, Result)
        yield item if isinstance(item, str) else line(item)


def publish(group: str, found: Iterable[Result | str]) -> None:
    """Replace a group's figures on the page, and draw the chart from all that the page then holds."""
    text = lines(item for item in found if isinstance(item, str) or is_shown(group, line(item)))
    before, begin, rest = PAGE.read_text().partition(f"<!-- {group} -->\n")
    _, end, after = rest.partition("<!-- end -->")
    if not end:
        raise SystemExit(f"{PAGE} has no place marked for {group}")
    PAGE.write_text(page := "".join([before, begin, *(f"{row}\n" for row in text), end, after]))
    draw(re.findall(r"^\| (.+?) \| (.+?) \|.*\| ([\d.,]+)× \| ([\d.]+)×(?: \*\*missed\*\*)? \|$", page, re.MULTILINE))


def draw(rows: list[tuple[str, str, str, str]]) -> None:
    from matplotlib import pyplot

    rows = [row for row in rows if float(row[3]) > 1]
    pyplot.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "rewardhost", "font.size": 8})
    chart, axes = pyplot.subplots(figsize=(9, 1 + 0.36 * len(rows)), layout="constrained")
    for place, (_, _, shown, target) in enumerate(rows):
        ratio = float(shown.replace(",", ""))
        axes.barh(place, ratio, 0.6, color="#2a78b5" if ratio >= float(target) else "#d9822b")
        axes.plot(float(target), place, "k|", markersize=16)
        axes.text(max(ratio, float(target)) * 1.1, place, f"{shown}×", va="center")
    axes.set_yticks(range(len(rows)), [f"{work}\nbeside {peer}".replace("`", "") for work, peer, _, _ in rows])
    axes.set(xscale="log", xlim=(0.8, 3000), ylim=(len(rows) - 0.4, -0.6), xlabel="times as fast; | marks the target")
    axes.xaxis.set_major_formatter("{x:g}×")
    axes.spines[["top", "right"]].set_visible(False)
    chart.savefig(PAGE.with_suffix(".svg"), metadata={"Date": None})
