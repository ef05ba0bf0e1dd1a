"""The figures of one trial of reads: the nodes' own, and their totals."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from seatrial_analysis.hostlists import fold
from seatrial_analysis.stats.medians import Floats, median, row_medians
from seatrial_analysis.storage.clients import (
    figure_table,
    headline_of,
    positive,
    rate_of,
    setting_named,
)
from seatrial_analysis.storage.evidence import Client, Tried
from seatrial_analysis.storage.readings import (
    GB_S,
    IOPS,
    LATENCY_P50_S,
    LATENCY_P95_S,
    LATENCY_P99_S,
    UNSWEPT_SETTINGS,
    ReadSetting,
)
from seatrial_analysis.storage.results import ReadPoint
from seatrial_analysis.wording import count, size_text

_LATENCIES = (LATENCY_P50_S, LATENCY_P95_S, LATENCY_P99_S)
_MAX_SETTINGS = 512
_NAMED_SETTINGS = 3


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
    settings = [(setting, key) for key in _swept_keys(tried.clients[0]) if (setting := setting_named(key))]
    settings.sort(key=lambda each: (each[0].cached, each[0]))
    columns = (GB_S, *_LATENCIES)
    table = figure_table(tried.clients, [f"{key}/{name}" for _, key in settings for name in columns])
    tables = table.reshape(len(settings), len(columns), len(tried.clients))
    return [
        _point(setting, own[0], own[1:])
        for (setting, _), own in zip(settings, tables, strict=True)
        if not np.isnan(own[0]).any()
    ]


def sweep_gaps(tried: Tried) -> Iterator[str]:
    """What `sweep_points` lacks, and why."""
    clients, sweep = tried.clients, f"The sweep on {count(len(tried.clients), 'node')}"
    nodes_by_keys: dict[frozenset[str], list[str]] = defaultdict(list)
    for client in clients:
        nodes_by_keys[frozenset(_swept_keys(client))].append(client.node)
    any_has = frozenset[str]().union(*nodes_by_keys)
    partial = any_has - any_has.intersection(*nodes_by_keys)
    if settings := sorted(filter(None, map(setting_named, partial)), key=lambda each: (each.cached, each)):
        lacking = fold(node for keys, nodes in nodes_by_keys.items() if partial - keys for node in nodes)
        names = "; ".join(map(_setting_text, settings[:_NAMED_SETTINGS]))
        more = "; ..." * (len(settings) > _NAMED_SETTINGS)
        yield (
            f"{sweep} leaves out {count(len(settings), 'setting')} ({names}{more}): a total takes all, "
            f"and {lacking} did not measure them all in that state of the cache"
        )
    if unswept := {each.node: number for each in clients if (number := positive(each, UNSWEPT_SETTINGS))}:
        yield (
            f"{sweep} lacks up to {count(round(max(unswept.values())), 'setting')} on {fold(unswept)}, "
            "which had no time (raise `setting_seconds`), or whose data would not stay cached"
        )


def _swept_keys(client: Client) -> list[str]:
    suffix = f"/{GB_S}"
    return [name.removesuffix(suffix) for name in client.outcome.figures if name.endswith(suffix)][
        :_MAX_SETTINGS
    ]


def _setting_text(setting: ReadSetting) -> str:
    warmth, threads = "cached" if setting.cached else "cold", count(setting.threads, "thread")
    return f"{warmth} {setting.mode} {setting.pattern} {size_text(setting.block_bytes)}, {threads}"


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
