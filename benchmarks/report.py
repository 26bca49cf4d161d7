"""Results as text."""

from .harness import Result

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
