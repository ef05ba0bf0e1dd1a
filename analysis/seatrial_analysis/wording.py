"""How counts and figures are written."""


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def figure(value: float) -> str:
    """Four significant digits, and never an exponent for a large value."""
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"
