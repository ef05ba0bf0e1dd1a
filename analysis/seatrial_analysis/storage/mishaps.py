"""What one client's failure means, as its node's finding or as its target's."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from seatrial_analysis.delivery import about
from seatrial_analysis.failures import MEANINGS
from seatrial_analysis.findings import STORAGE, Action, Finding, Kind, State
from seatrial_analysis.hostlists import fold
from seatrial_analysis.outcomes import HARDWARE_ENDINGS, RAISED, Ending, defect_of
from seatrial_analysis.storage.evidence import CHECKPOINT, READ, TRAIN, Client, Target
from seatrial_analysis.storage.readings import PROBLEM, Problem

Cause = Problem | Ending  # FINISHED: with nothing usable

_SET_UP = (State.UNTESTED, Kind.SETUP, Action.FIX_CONFIGURATION)
_PROBLEMS = {
    Problem.NOT_ALLOWED: _SET_UP,
    Problem.MISSING: _SET_UP,
    Problem.DENIED: _SET_UP,
    Problem.FULL: (State.UNTESTED, Kind.DISK, Action.FREE_SPACE),
    Problem.UNREACHABLE: (State.UNTESTED, Kind.UNREACHABLE, Action.CHECK_NETWORK),
    Problem.IO_ERROR: (State.FAULTY, Kind.DISK, Action.CHECK_STORAGE),
    Problem.CORRUPT: (State.FAULTY, Kind.CORRUPT, Action.CHECK_STORAGE),
}
# These befall a node whatever it reads from.
_OF_THE_NODE = (
    Ending.DEVICE_ERROR,
    Ending.OFFLINE,
    Ending.STOPPED,
    Ending.INTERRUPTED,
    Ending.BUSY,
    Ending.PEER_FAILED,
)
_SIZES = {READ: "data_mib", CHECKPOINT: "rank_mib", TRAIN: "images"}
# A later stage would only meet these again.
LASTING: dict[Cause, str] = {
    Ending.HUNG: "hung",
    Problem.MISSING: "was missing",
    Problem.NOT_ALLOWED: "was not allowed",
    Problem.DENIED: "denied access",
}
_TRIES: dict[Cause, int] = {Ending.INTERRUPTED: 3, Ending.PEER_FAILED: 3, Ending.BUSY: 2, Ending.FINISHED: 2}


@dataclass(frozen=True, slots=True)
class Mishap:
    node: str
    cause: Cause
    client: Client | None = None  # None if the node reported nothing
    on_device: bool = False  # it really trained, so its card had a part
    workload: str = ""

    @property
    def tries(self) -> int:
        """That a node gets before it is dropped."""
        return _TRIES.get(self.cause, 1)

    @property
    def of_the_node(self) -> bool:
        return self.cause in _OF_THE_NODE

    @property
    def of_a_disk(self) -> bool:
        """Where each node has its own target, this is never their common fault."""
        return self.cause in (Ending.HUNG, Problem.FULL, Problem.IO_ERROR, Problem.CORRUPT)

    @property
    def message(self) -> str:
        if self.client is None or self.cause is Ending.FINISHED:
            return "it reported no usable result"
        return self.client.outcome.message or f"it failed ({self.cause.replace('_', ' ')})"


def mishap_of(node: str, failed: Sequence[Client], on_device: bool, workload: str) -> Mishap:
    """The one that speaks for a node: the rest of its workers may only have followed."""
    mishaps = [Mishap(node, _cause_of(client), client, on_device, workload) for client in failed]
    return min(
        mishaps,
        key=lambda each: (_meaning(each)[0].rank, each.cause is Ending.PEER_FAILED, each.tries),
        default=Mishap(node, Ending.FINISHED),
    )


def node_finding(mishap: Mishap, target: Target, stage: str, *evidence: str) -> Finding:
    state, kind, action = _meaning(mishap)
    client, cause = mishap.client, mishap.cause
    finding = Finding(mishap.node, state, kind, mishap.message, action, stage, evidence=_task(mishap))
    if client and mishap.on_device and cause in (Ending.DEVICE_ERROR, Ending.BUSY):
        if defect := defect_of(client.outcome):
            finding = replace(finding, kind=defect, action=Action.REPLACE)
        return about(replace(finding, subject=f"{mishap.node}/{client.device.label}"), client.device)
    if mishap.of_the_node:
        return finding
    if client and mishap.on_device and cause is Ending.HUNG:
        doubt = f"it trained on {client.device.label} from {target.name}: the card or the mount may have hung"
        return replace(finding, action=Action.CHECK_NODE, evidence=(doubt, *finding.evidence))
    reason = f"on {target.name}: {finding.reason}"
    return replace(finding, reason=reason, evidence=(*evidence, *finding.evidence), part=target.name)


def target_finding(alike: Sequence[Mishap], of_nodes: int, target: Target, stage: str) -> Finding:
    first = alike[0]
    state, kind, action = _meaning(first)
    where = fold(each.node for each in alike)
    who = "the only node" if of_nodes == 1 else f"{len(alike):,} of the {of_nodes:,} nodes"
    evidence = [f"on {who} that tried {target.location}: {where}"]
    if len(alike) == 1:
        evidence.append("no other node could try it, so the cause may lie with this client")
    if first.cause is Ending.CRASHED:
        evidence.append("workers do not crash alike by chance: suspect the software first")
        raised = all(each.client and RAISED in each.client.outcome.details for each in alike)
        state, kind, action = _SET_UP if raised else (State.WARNING, kind, action)
    if first.cause is Ending.HUNG and first.on_device:
        evidence.append("training hung on several nodes, whose cards have nothing else in common")
    subject = STORAGE + target.name
    return Finding(subject, state, kind, first.message, action, stage, evidence=(*evidence, *_task(first)))


def _cause_of(client: Client) -> Cause:
    ending, named = client.outcome.ending, client.outcome.details.get(PROBLEM)
    return Problem(named) if ending is Ending.SETUP and named in _PROBLEMS else ending


def _meaning(mishap: Mishap) -> tuple[State, Kind, Action]:
    if isinstance(cause := mishap.cause, Problem):
        return _PROBLEMS[cause]
    kind, action = MEANINGS[cause]
    state = State.FAULTY if cause in HARDWARE_ENDINGS else State.UNTESTED
    return state, kind, Action.CHECK_STORAGE if cause is Ending.HUNG else action


def _task(mishap: Mishap) -> tuple[str, ...]:
    if mishap.client is None or mishap.cause in (Ending.STOPPED, Ending.OFFLINE):
        return ()
    expected = "to read back what it wrote" if mishap.cause is Problem.CORRUPT else "it to finish"
    task = f"expected {expected}; see task {mishap.client.task}"
    if mishap.cause is Problem.FULL:
        return f"free some space, or lower `{_SIZES[mishap.workload]}` in the stage's parameters", task
    return (task,)
