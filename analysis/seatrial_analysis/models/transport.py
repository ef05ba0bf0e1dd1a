"""Whether jobs across nodes used the fast network that the nodes have."""

from collections.abc import Mapping, Sequence

from seatrial_analysis.evidence import NodeRecord
from seatrial_analysis.findings import FLEET, Action, Finding, Kind, Note, Remarks, State
from seatrial_analysis.hostlists import fold
from seatrial_analysis.models.evidence import Job
from seatrial_analysis.models.failures import tasks_of


def judge_transport(
    remarks: Remarks, jobs: Sequence[Job], nodes: Mapping[str, NodeRecord], chosen: bool, stage: str
) -> None:
    def has_rdma(node: str) -> bool:
        inventory = nodes[node].inventory
        return bool(inventory and inventory.rdma_ports)

    spanning = [job for job in jobs if len({rank.node for rank in job.ranks}) > 1]
    ranks = [(job, rank) for job in spanning for rank in job.ranks if has_rdma(rank.node)]
    on_sockets = [(j, r) for j, r in ranks if r.outcome.details.get("nccl_network", "").lower() == "socket"]
    if not on_sockets:
        return
    names = sorted({rank.node for _, rank in on_sockets})
    reason = f"NCCL used TCP sockets on {fold(names)}, where RDMA ports are active"
    if chosen:
        remarks.notes.append(Note(FLEET, f"{reason}, as the plan asks", stage))
        return
    evidence = (
        f"expected IB or a network plugin; see {tasks_of(job for job, _ in on_sockets)}",
        "check the verbs libraries, /dev/infiniband, the locked-memory limit and NCCL_IB_* variables",
    )
    subject = names[0] if len(names) == 1 else FLEET
    remarks.findings.append(
        Finding(
            subject,
            State.WARNING,
            Kind.CONFIGURATION,
            reason,
            Action.FIX_CONFIGURATION,
            stage,
            evidence=evidence,
        )
    )
