"""The figures of one trial of reads: the nodes' own, and their totals."""

from collections.abc import Sequence
from dataclasses import replace
from statistics import median

from seatrial_analysis.storage_clients import headline_of, positive, rate_of, setting_named
from seatrial_analysis.storage_evidence import Client, Tried
from seatrial_analysis.storage_readings import (
    GB_S,
    IOPS,
    LATENCY_P50_S,
    LATENCY_P95_S,
    LATENCY_P99_S,
    ReadSetting,
)
from seatrial_analysis.storage_results import ReadPoint

_LATENCIES = (LATENCY_P50_S, LATENCY_P95_S, LATENCY_P99_S)
_MAX_SETTINGS = 512


def own_figures(client: Client) -> dict[str, float]:
    gb_s = rate_of(client)
    latencies = {name: value for name in _LATENCIES if (value := positive(client, name))}
    return {GB_S: gb_s, IOPS: gb_s * 1e9 / headline_of(client).block_bytes, **latencies}


def usual_headline(clients: Sequence[Client]) -> ReadSetting:
    headlines = [headline_of(client) for client in clients]
    return max(sorted(set(headlines)), key=headlines.count)


def total_point(tried: Tried) -> ReadPoint:
    """One node that read from its cache makes the total no figure of the storage."""
    cached = any(headline_of(client).cached for client in tried.clients)
    setting = replace(usual_headline(tried.clients), cached=cached)
    return _point(setting, tried.clients, [rate_of(client) for client in tried.clients], "")


def sweep_points(tried: Tried) -> list[ReadPoint]:
    """Of the settings that every node reported. A rate of zero is a stall."""
    suffix, points = f"/{GB_S}", []
    keys = [name.removesuffix(suffix) for name in tried.clients[0].outcome.figures if name.endswith(suffix)]
    for key in keys[:_MAX_SETTINGS]:
        name = key + suffix
        rates = [
            0.0 if each.outcome.figures.get(name) == 0 else positive(each, name) for each in tried.clients
        ]
        if (setting := setting_named(key)) and None not in rates:
            points.append(
                (setting, _point(setting, tried.clients, [each or 0.0 for each in rates], f"{key}/"))
            )
    # Figures come in no order.
    return [point for _, point in sorted(points, key=lambda each: (each[0].cached, each[0]))]


def _point(setting: ReadSetting, clients: Sequence[Client], rates: Sequence[float], prefix: str) -> ReadPoint:
    def latency_s(name: str) -> float | None:
        values = [value for client in clients if (value := positive(client, name))]
        return median(values) if values else None

    return ReadPoint(
        setting.mode,
        setting.pattern,
        setting.block_bytes,
        setting.threads,
        setting.cached,
        len(clients),
        sum(rates),
        sum(rates) * 1e9 / setting.block_bytes,
        median(rates),
        min(rates),
        *(latency_s(prefix + name) for name in _LATENCIES),
    )
