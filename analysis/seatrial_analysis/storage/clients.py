"""What a storage client reported, read with care: an agent's figures may be missing or malformed."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import lru_cache

import numpy as np

from seatrial_analysis.findings import STORAGE, Action, Finding, Kind, State
from seatrial_analysis.hostlists import fold
from seatrial_analysis.stats.medians import Floats
from seatrial_analysis.storage.evidence import CHECKPOINT, READ, TRAIN, Client, StorageSetup, Target
from seatrial_analysis.storage.readings import (
    CACHED,
    DATA_BYTES,
    FILE_SYSTEM,
    HEADLINE,
    READ_S,
    WRITE_S,
    ReadSetting,
)
from seatrial_analysis.storage.results import StorageTrial
from seatrial_analysis.wording import count, figure, printable

_LEAST_FIGURE, _MOST_FIGURE = 1e-12, 1e15  # sums and quotients of such stay finite
_MAX_TEXT_LENGTH = 300
IN_MEMORY = ("tmpfs", "ramfs")
ON_THE_STORAGE = "name a folder on the storage itself"


def trial_of(
    setup: StorageSetup, target: Target, nodes: Iterable[str], *, sweep: bool = False, confirms: bool = False
) -> StorageTrial:
    """With all the ranks of each node."""
    names = tuple(nodes)
    ranks = tuple(setup.ranks_by_node[node] for node in names)
    return StorageTrial(target.name, names, ranks, sweep=sweep, confirms=confirms)


def usable(client: Client, workload: str) -> Client | None:
    """Without its senseless iterations. None if under half are left, or what its judge needs is missing."""
    values, seconds = client.values, client.seconds
    if len(values) != len(seconds):
        return None
    sound = (values >= 0) & (values < _MOST_FIGURE) & (seconds > 0) & (seconds < _MOST_FIGURE)
    if (left := np.count_nonzero(sound)) < len(values):
        client = replace(client, values=values[sound], seconds=seconds[sound])
    if not left or 2 * left < len(values):
        return None
    # An accelerator that got no batch at all is what a starved one looks like.
    if workload != TRAIN and not np.count_nonzero(client.values):
        return None
    if workload == READ and setting_named(detail(client, HEADLINE)) is None:
        return None
    if workload == CHECKPOINT and not all(positive(client, name) for name in (DATA_BYTES, WRITE_S, READ_S)):
        return None
    return client


def positive(client: Client, name: str) -> float | None:
    value = client.outcome.figures.get(name)
    return float(value) if isinstance(value, int | float) and _LEAST_FIGURE < value < _MOST_FIGURE else None


def figure_table(clients: Sequence[Client], names: Sequence[str]) -> Floats:
    """By name and client. NaN for what is missing or senseless."""
    table = np.array([list(map(each.outcome.figures.get, names)) for each in clients], np.float64).T
    return np.where((table >= 0) & (table < _MOST_FIGURE), table, np.nan)


def detail(client: Client, name: str) -> str:
    return printable(str(client.outcome.details.get(name, ""))[:_MAX_TEXT_LENGTH])


def rate_of(client: Client) -> float:
    """Over all its time, so that stalls count."""
    seconds = client.seconds.astype(np.float64)
    return float(client.values @ seconds / seconds.sum())


@lru_cache(maxsize=1024)
def setting_named(key: str) -> ReadSetting | None:
    try:
        setting = ReadSetting.parse(key)
    except ValueError:
        return None
    named = all(word.isalpha() and len(word) < 20 for word in (setting.mode, setting.pattern))
    return setting if named and 0 < setting.block_bytes < 1 << 40 and 0 < setting.threads < 1 << 20 else None


def headline_of(client: Client) -> ReadSetting:
    """Of a usable client of reads."""
    setting = setting_named(detail(client, HEADLINE))
    assert setting is not None
    return replace(setting, cached=True) if CACHED in client.outcome.details else setting


def commonest(clients: Iterable[Client], name: str) -> str:
    texts = Counter(text for client in clients if (text := detail(client, name)))
    return texts.most_common(1)[0][0] if texts else ""


def file_system_facts(clients: Sequence[Client]) -> list[str]:
    """A node that differs may lack the mount, and have measured its own disk."""
    usual = commonest(clients, FILE_SYSTEM)
    facts = [f"The file system is {usual}"] if usual and usual != "s3" else []
    if odd := [each for each in clients if detail(each, FILE_SYSTEM) not in (usual, "")]:
        where = fold({each.node for each in odd})
        facts.append(f"On {where} it is another, such as {commonest(odd, FILE_SYSTEM)}: check the mount")
    return facts


def unmeasured(
    target: Target, why_by_node: dict[str, str], of_nodes: int, reason: str, remedy: str, stage: str
) -> list[Finding]:
    """For what the target's set-up kept from being measured: once if on most nodes, else on each."""

    def finding(subject: str, why: str, *evidence: str) -> Finding:
        text, action = f"{reason}: {why}" if why else reason, Action.FIX_CONFIGURATION
        part = None if subject.startswith(STORAGE) else target.name
        return Finding(
            subject, State.UNTESTED, Kind.UNSUPPORTED, text, action, stage, evidence=evidence, part=part
        )

    if 2 * len(why_by_node) <= of_nodes:
        return [finding(node, why, remedy) for node, why in why_by_node.items()]
    where = f"on {len(why_by_node):,} of {count(of_nodes, 'node')}: {fold(why_by_node)}"
    return [finding(STORAGE + target.name, next(iter(why_by_node.values())), where, remedy)]


def under_minimum(
    target: Target, verb: str, nodes: int, gb_s: float, minimum_gb_s: float, stage: str, *evidence: str
) -> Finding:
    reason = (
        f"{count(nodes, 'node')} {verb} {figure(gb_s)} GB/s in all, "
        f"under the plan's minimum of {figure(minimum_gb_s)} GB/s"
    )
    subject, figures = STORAGE + target.name, (gb_s, minimum_gb_s, "GB/s")
    return Finding(
        subject, State.WARNING, Kind.BELOW_FLOOR, reason, Action.CHECK_STORAGE, stage, *figures, evidence
    )
