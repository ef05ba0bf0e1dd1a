"""The figures of one trial of reads: the nodes' own, and their totals."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from seatrial_analysis.medians import Floats, median, row_medians
from seatrial_analysis.storage_clients import figure_table, headline_of, positive, rate_of, setting_named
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
    return Counter(map(headline_of, clients)).most_common(1)[0][0]


def total_point(tried: Tried) -> ReadPoint:
    """One node that read from its cache makes the total no figure of the storage."""
    clients = tried.clients
    setting = replace(usual_headline(clients), cached=any(headline_of(each).cached for each in clients))
    rates = np.array([rate_of(each) for each in clients])
    return _point(setting, rates, figure_table(clients, _LATENCIES))


def sweep_points(tried: Tried) -> list[ReadPoint]:
    """Of the settings that every node reported. A rate of zero is a stall."""
    suffix = f"/{GB_S}"
    keys = [name.removesuffix(suffix) for name in tried.clients[0].outcome.figures if name.endswith(suffix)]
    settings = [(setting, key) for key in keys[:_MAX_SETTINGS] if (setting := setting_named(key))]
    settings.sort(key=lambda each: (each[0].cached, each[0]))
    columns = (GB_S, *_LATENCIES)
    table = figure_table(tried.clients, [f"{key}/{name}" for _, key in settings for name in columns])
    tables = table.reshape(len(settings), len(columns), len(tried.clients))
    return [
        _point(setting, own[0], own[1:])
        for (setting, _), own in zip(settings, tables, strict=True)
        if not np.isnan(own[0]).any()
    ]


def _point(setting: ReadSetting, rates: Floats, latencies_s: Floats) -> ReadPoint:
    total_gb_s = float(rates.sum())
    medians_s, _ = row_medians(np.where(latencies_s > 0, latencies_s, np.nan))
    return ReadPoint(
        setting.mode,
        setting.pattern,
        setting.block_bytes,
        setting.threads,
        setting.cached,
        len(rates),
        total_gb_s,
        total_gb_s * 1e9 / setting.block_bytes,
        median(rates),
        float(rates.min()),
        *(each if each > 0 else None for each in medians_s.tolist()),
    )
