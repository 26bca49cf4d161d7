"""Numbers as people read them."""


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def figure(value: float | None) -> str:
    return "none" if value is None else f"{value:.4g}"


def share(part: float, whole: int) -> str:
    """A percentage that says 0% or 100% only if that is exact."""
    if part in (0, whole):
        return "100%" if part else "0%"
    return "<0.1%" if part < whole / 1000 else f"{min(part / whole, 0.999):.1%}"
