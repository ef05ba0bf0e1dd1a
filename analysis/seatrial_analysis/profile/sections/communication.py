"""Collectives, how much of them compute hides, and who waits for whom."""

from collections import defaultdict

from seatrial_analysis.profile.amounts import amount, seconds_text
from seatrial_analysis.profile.conclusions.traffic import bus_factor
from seatrial_analysis.profile.draft import RECORD, Draft
from seatrial_analysis.profile.facts import is_blind, traced, usages
from seatrial_analysis.profile.inputs import Inputs
from seatrial_analysis.profile.report import SHARE, TRACE, Basis, Better, Cell, Chart, Column, Section
from seatrial_analysis.profile.steps import ALL_REDUCE, BARRIER, Collectives, JobSteps
from seatrial_analysis.profile.unknowns import ratio, share
from seatrial_analysis.wording import count

_LISTED_CALLS, _LISTED_RANKS = 20, 64
_SLOWDOWN_NOISE = 0.025
_CALL_COLUMNS = (
    Column("kind", "kind"),
    Column("group", "group"),
    Column("ranks", "ranks"),
    Column("size_bytes", "size", "B"),
    Column("calls", "calls"),
    Column("transfer_s", "transfer", "s"),
    Column("exposed_s", "exposed", "s"),
    Column("algbw_b_s", "algbw", "B/s"),
    Column("busbw_b_s", "busbw", "B/s"),
)
_RANK_COLUMNS = (
    Column("rank", "rank"),
    Column("role", "role"),
    Column("host", "host"),
    Column("compute_s", "compute", "s", charted=True),
    Column("waiting_s", "waiting", "s", charted=True),
    Column("data_s", "data", "s"),
    Column("collectives", "collectives traced"),
)


def communication_section(inputs: Inputs) -> Section:
    draft = Draft("communication", "Communication")
    steps = traced(inputs)
    if steps is None:
        draft.to_collect.append(f"For collectives, overlap and stragglers, {RECORD}.")
    else:
        if steps.collectives:
            _totals(draft, steps)
            _calls(draft, steps)
        else:
            draft.summary.append("The trace holds no collectives.")
        _ranks(draft, steps)
    for source, usage in usages(inputs):
        for key, label, b_s in (
            ("nvlink", "Sent over NVLink by each GPU", usage.nvlink_sent_b_s),
            ("rdma", "Sent over RDMA by all nodes", usage.rdma_sent_b_s),
            ("network", "Sent over IP by all nodes", usage.network_sent_b_s),
        ):
            draft.measured(f"{source}_{key}_b_s", f"{label} ({source})", b_s, "B/s", source)
    return draft.section()


def _blind(steps: JobSteps) -> str:
    return "" if not is_blind(steps) else "Transfer includes waiting for ranks that were not traced."


def _totals(draft: Draft, steps: JobSteps) -> None:
    calls, blind = sum(each.calls for each in steps.collectives), _blind(steps)
    transfer_s = sum(each.transfer_s for each in steps.collectives)
    overlap = share(transfer_s - sum(each.exposed_s for each in steps.collectives), transfer_s)
    draft.measured("calls", "Collectives of a rank in a step", calls, "", TRACE)
    draft.measured("transfer_s", "Their transfers", transfer_s, "s", TRACE, blind)
    draft.measured("exposed_s", "Step time lost to transfers", steps.budget.transfer_s, "s", TRACE, blind)
    draft.measured("overlap", "Transfer that compute hides", overlap, SHARE, TRACE, blind)
    if overlap is not None:
        draft.summary.append(
            f"A rank's transfers take {seconds_text(transfer_s)} a step; compute hides {overlap:.0%} of that."
        )
    reduces = [each for each in steps.collectives if each.kind == ALL_REDUCE]
    if sized := [each.size_bytes * each.calls for each in reduces if each.size_bytes is not None]:
        bound = (
            "" if len(sized) == len(reduces) else "Some all-reduces have no size, so this is a lower bound."
        )
        draft.measured("all_reduce_bytes", "All-reduced by a rank in a step", sum(sized), "B", TRACE, bound)
        draft.summary.append(f"It all-reduces {'at least ' * bool(bound)}{amount(sum(sized), 'B')} a step.")
    if any(each.size_bytes is None and each.kind != BARRIER for each in steps.collectives):
        draft.to_collect.append(
            "For the size and bandwidth of every collective, profile with record_shapes=True."
        )


def _calls(draft: Draft, steps: JobSteps) -> None:
    kinds: dict[str, list[Collectives]] = defaultdict(list)
    longest = sorted(steps.collectives, key=lambda each: -each.seconds)
    for each in longest:
        kinds[each.kind].append(each)
    columns = (
        Column("kind", "kind"),
        Column("calls", "calls"),
        Column("bytes", "volume", "B"),
        Column("seconds", "with waits", "s", charted=True),
        Column("exposed_s", "exposed transfer", "s", charted=True),
    )
    rows = [
        (
            kind,
            sum(each.calls for each in own),
            None
            if any(each.size_bytes is None for each in own)
            else sum((each.size_bytes or 0) * each.calls for each in own),
            sum(each.seconds for each in own),
            sum(each.exposed_s for each in own),
        )
        for kind, own in kinds.items()
    ]
    draft.table(
        "kinds",
        "A rank's collectives in a step",
        columns,
        rows,
        Basis.MEASURED,
        _blind(steps),
        chart=Chart.BARS,
    )
    title = "By size and group" + (
        f": the longest {_LISTED_CALLS} of {len(longest):,}" if len(longest) > _LISTED_CALLS else ""
    )
    draft.table(
        "collectives",
        title,
        _CALL_COLUMNS,
        map(_call_row, longest[:_LISTED_CALLS]),
        Basis.MEASURED,
        _blind(steps),
    )


def _call_row(each: Collectives) -> tuple[Cell, ...]:
    algbw = ratio(each.size_bytes * each.calls, each.transfer_s) if each.size_bytes else None
    busbw = algbw * bus_factor(each.kind, each.group_size) if algbw and each.group_size else None
    times = each.calls, each.transfer_s, each.exposed_s
    return each.kind, each.group, each.group_size, each.size_bytes, *times, algbw, busbw


def _ranks(draft: Draft, steps: JobSteps) -> None:
    if steps.sees_waits:
        waiting_s = ratio(sum(rank.waiting_s for rank in steps.ranks), len(steps.ranks))
        draft.measured("stall_s", "Waiting for other ranks in a step", waiting_s, "s", TRACE)
    if len(steps.ranks) < steps.world_size:
        draft.to_collect.append(
            f"The traces are of {len(steps.ranks):,} of {count(steps.world_size, 'rank')}: add the rest to "
            "see all waits and stragglers."
        )
    why = "The step over what it would be with compute evenly spread."
    draft.modelled(
        "slowdown",
        "Slowdown from imbalance",
        steps.slowdown,
        "x",
        TRACE,
        why,
        *steps.assumptions,
        better=Better.LOWER,
        noise=_SLOWDOWN_NOISE,
    )
    draft.summary.append(steps.imbalance)
    shown, title = steps.ranks, "Each rank's step"
    if len(shown) > _LISTED_RANKS:
        shown = sorted(shown, key=lambda rank: -rank.compute_s)[:_LISTED_RANKS]
        title = f"The {_LISTED_RANKS} of {len(steps.ranks):,} ranks that compute for longest"
    rows = [
        (
            r.rank,
            r.role,
            r.host,
            r.compute_s,
            r.waiting_s if steps.sees_waits else None,
            r.data_s if steps.sees_data else None,
            r.collectives,
        )
        for r in shown
    ]
    draft.table("ranks", title, _RANK_COLUMNS, rows, Basis.MEASURED, chart=Chart.BARS)
