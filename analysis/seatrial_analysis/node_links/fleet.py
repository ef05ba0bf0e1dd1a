"""Links that are slow in the same place on most nodes, which their peers therefore cannot show."""

import numpy as np

from seatrial_analysis.cards.examination import Examination
from seatrial_analysis.findings import FLEET, Action, Finding, Kind, State
from seatrial_analysis.hostlists import fold
from seatrial_analysis.node_links.blame import Mask, blame_devices
from seatrial_analysis.node_links.rates import normal_by_own_pairs
from seatrial_analysis.node_links.table import LINK_TOLERANCE, UNIT, RateTable
from seatrial_analysis.wording import listed

_MOST_PAIRS_NAMED = 4


def judge_common_links(examination: Examination, table: RateTable) -> Mask:
    """Adds one finding on the fleet, and gives its links. So many nodes agree that it needs no retest."""
    common = np.zeros_like(table.slow)
    if not table.wired_alike or table.by_own_pairs:
        return common
    rates = table.rates[:, : table.copies]
    own = normal_by_own_pairs(rates, LINK_TOLERANCE)
    slow = (rates < own.low) & ~table.slow[:, : table.copies]
    # Another process slows a card's copies too.
    slow[[any(each.shared for _, each in attempt.conditions) for _, attempt in examination.measured]] = False
    places = 2 * slow.sum(axis=0) > len(slow)
    if not places.any():
        return common
    slow &= places
    common[:, : table.copies] = slow
    nodes = [examination.measured[index][0].node for index in np.flatnonzero(slow.any(axis=1)).tolist()]
    measured, expected = float(np.median(rates[slow])), float(np.median(own.expected[slow]))
    which, part = _describe(places.reshape(table.devices, table.devices), table.places())
    reason = (
        f"on {len(nodes):,} of {len(slow):,} nodes, copies {which} are {1 - measured / expected:.1%} "
        "below the node's other pairs, though the board wires all pairs alike"
    )
    evidence = (
        f"on {fold(nodes)}",
        "look for what they share, such as a batch of boards, their firmware or the fabric manager's set-up",
    )
    finding = Finding(
        FLEET,
        State.WARNING,
        Kind.LINK,
        reason,
        Action.CHECK_NODE,
        examination.stage.name,
        measured,
        expected,
        UNIT,
        evidence,
        part=part,
    )
    examination.remarks.findings.append(finding)
    return common


def _describe(slow: Mask, labels: tuple[str, ...]) -> tuple[str, str | None]:
    """Which copies they are, and the part."""
    if culprits := [labels[each] for each in blame_devices(slow)]:
        return f"to and from {listed(culprits)}", ", ".join(culprits)
    pairs = [f"{labels[a]}-{labels[b]}" for a, b in np.argwhere(np.triu(slow | slow.T))]
    if len(pairs) > _MOST_PAIRS_NAMED:
        return f"of {len(pairs):,} pairs, such as {listed(pairs[:_MOST_PAIRS_NAMED])},", None
    return f"of {listed(pairs)}", ", ".join(pairs)
