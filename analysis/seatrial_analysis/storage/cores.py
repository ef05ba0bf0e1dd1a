"""Whether a client fell short for want of cores. Its clock then runs on, though the storage has answered."""

import math
from collections.abc import Iterable
from dataclasses import replace
from statistics import fmean

from seatrial_analysis.findings import Action, Finding, Kind, State
from seatrial_analysis.hostlists import fold
from seatrial_analysis.storage.clients import positive
from seatrial_analysis.storage.evidence import Client
from seatrial_analysis.storage.readings import CORE_WAIT_SHARE, HOST_BUSY_SHARE

BUSY_HOST = 0.9
# Of a client's time. Past the larger, the kernel's own work for it waits too, which is not counted.
_SOME_WAIT, _LONG_WAIT = 0.1, 0.25


def _core_wait(client: Client) -> float:
    return min(positive(client, CORE_WAIT_SHARE) or 0.0, 0.99)


def is_overloaded(client: Client) -> bool:
    """Busy cores do not hold back a client that is seen to sleep on the storage, and not to queue for one."""
    if CORE_WAIT_SHARE in client.outcome.figures:
        return _core_wait(client) >= _LONG_WAIT
    return (positive(client, HOST_BUSY_SHARE) or 0.0) >= BUSY_HOST


def gain_from_cores(client: Client) -> float:
    """How many times as fast it might have been, had it not queued for them. Unbounded if overloaded."""
    if is_overloaded(client):
        return math.inf
    return 1 / (1 - wait) if (wait := _core_wait(client)) >= _SOME_WAIT else 1.0


def for_want_of_cores(finding: Finding, clients: Iterable[Client]) -> Finding:
    """In place of an accusation that the waits of these clients may explain."""
    queued = [each for each in clients if gain_from_cores(each) > 1]
    reason = (
        f"{finding.reason}, which overloaded cores may explain: {fold({each.node for each in queued})} "
        f"waited for one {fmean(map(_core_wait, queued)):.0%} of the time"
    )
    return replace(
        finding,
        state=State.UNTESTED,
        kind=Kind.CONFIGURATION,
        reason=reason,
        action=Action.FIX_CONFIGURATION,
        evidence=("to test the storage, stop other work on the nodes, or give the agents more cores",),
    )
