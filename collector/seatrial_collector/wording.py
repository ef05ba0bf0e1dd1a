"""Phrases that the collector's messages share."""

from collections.abc import Iterable
from datetime import UTC, datetime

from seatrial_analysis.hostlists import check_name, fold


def brief(names: Iterable[str]) -> str:
    folded = fold(check_name(name) for name in names)
    return folded if len(folded) <= 200 else f"{folded[:200]}..."


def utc_moment(unix_s: float) -> str:
    return f"{datetime.fromtimestamp(unix_s, UTC):%Y-%m-%d %H:%M:%S} UTC"
