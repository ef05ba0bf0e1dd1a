"""A knee in words: its summary, remarks and finding. A `noun` is what was fed, such as GPU."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from seatrial_analysis.findings import Action, Finding, Kind, State
from seatrial_analysis.knee.drop import is_within, share
from seatrial_analysis.storage.results import Knee, KneePoint
from seatrial_analysis.wording import count, figure

BUSY_UTILIZATION = 0.98
_IDLE_UTILIZATION = 0.9  # of a table, where not all idle time is a wait for data
_SHOWN_COUNTS = 6
_NO_CEILING = 1.5  # so many times the throughput of the first starved count


def first_starved(knee: Knee) -> KneePoint | None:
    if knee.max_gpus is None:
        return None
    return next(point for point in knee.points if point.gpus > knee.max_gpus)


def peak_past(knee: Knee) -> KneePoint | None:
    """A larger count that got well more than the first starved one, which was thus at no ceiling."""
    if (starved := first_starved(knee)) is None:
        return None
    peak = max((point for point in knee.points if point.gpus >= starved.gpus), key=lambda p: p.throughput)
    return peak if peak.throughput > _NO_CEILING * max(starved.throughput, starved.expected) else None


def growth_text(peak: KneePoint, noun: str) -> str:
    return (
        f"throughput still grows past the knee, to {figure(peak.throughput)} at "
        f"{count(peak.gpus, noun)}: the limit may be latency or each client's link, which more "
        "storage nodes do not lift"
    )


def without_sizing(knee: Knee, noun: str) -> Knee:
    knee = replace(knee, gpus_per_storage_node=None, storage_nodes_needed=None, sizing_withheld=True)
    return replace(knee, summary=summary_of(knee, noun))


def idle_from_the_start(knee: Knee) -> KneePoint | None:
    """With no reference, the first fed count if it is far from busy: the rest may scale a starved rate."""
    first = next((point for point in knee.points if point.fed and point.utilization is not None), None)
    return first if first and not knee.against and (first.utilization or 0) < _IDLE_UTILIZATION else None


def gpu_counts(counts: Sequence[int], noun: str) -> str:
    if len(counts) == 1:
        return count(counts[0], noun)
    shown = [f"{gpus:,}" for gpus in counts[:_SHOWN_COUNTS]]
    if more := len(counts) - len(shown):
        return f"{', '.join(shown)} {noun}s and {count(more, 'more count')}"
    return f"{', '.join(shown[:-1])} and {shown[-1]} {noun}s"


def summary_of(knee: Knee, noun: str) -> str:
    return " ".join([*_answer(knee, noun), *_support(knee, noun), *_sizing(knee, noun)])


def _yardstick(knee: Knee) -> str:
    return knee.against or "linear scaling"


def _within(knee: Knee) -> str:
    return f"within {knee.tolerance * 100:g}% of {_yardstick(knee)}"


def _answer(knee: Knee, noun: str) -> Iterator[str]:
    most, starved = knee.at_least_gpus, first_starved(knee)
    if starved is None:
        yield f"It feeds at least {count(most, noun)} {_within(knee)}: no knee was reached."
        return
    fed = count(most, noun) if most else "none of the counts tried"
    yield f"It feeds {fed} {_within(knee)}, and gives {share(starved):.1%} at {count(starved.gpus, noun)}."
    if starved.gpus > most + 1:
        yield f"The knee lies between {most:,} and {starved.gpus:,}: no count between them was measured."
    if not knee.confirmed:
        yield "This is unconfirmed: the drop was measured only once."


def _support(knee: Knee, noun: str) -> Iterator[str]:
    known = [
        (point.utilization, point.gpus)
        for point in knee.points
        if point.fed and point.gpus <= knee.at_least_gpus and point.utilization is not None
    ]
    if knee.supported:
        yield f"Utilisation supports this: {min(known)[0]:.1%} or more up to there."
    elif known and not knee.against and round(known[0][0], 12) < BUSY_UTILIZATION:
        yield (
            f"Utilisation is only {known[0][0]:.1%} at {count(known[0][1], noun)} already, so linear "
            "scaling proves little: every count may wait for data. Compare with a reference."
        )
    elif known:
        lowest, gpus = min(known)
        low = f"{lowest:.1%} at {count(gpus, noun)}"
        if is_within(lowest, BUSY_UTILIZATION, knee.tolerance):
            yield (
                f"Utilisation is {low}: under the {BUSY_UTILIZATION:.0%} that would support this, but by no "
                "more than the tolerance lets a fed count lose, so it is no sign against it."
            )
        else:
            yield f"Utilisation does not support this: {low}, where {BUSY_UTILIZATION:.0%} is expected."


def _sizing(knee: Knee, noun: str) -> Iterator[str]:
    """A bound where no knee was reached, and a range where it lies between two counts."""
    if not knee.gpus_per_storage_node:
        return
    starved, servers = first_starved(knee), round(knee.at_least_gpus / knee.gpus_per_storage_node)
    best_gpus = starved.gpus - 1 if starved else knee.at_least_gpus
    each = " to ".join(dict.fromkeys(map(figure, (knee.gpus_per_storage_node, best_gpus / servers))))
    text = f"That is {'' if starved else 'at least '}{each} {noun}{'' if each == '1' else 's'} a storage node"
    if knee.needed_gpus and knee.storage_nodes_needed:
        fewest = -(-knee.needed_gpus * servers // best_gpus)
        bound = "at most " if not starved else f"{fewest:,} to " if fewest < knee.storage_nodes_needed else ""
        nodes = count(knee.storage_nodes_needed, "storage node")
        text += f", so feeding {count(knee.needed_gpus, noun)} takes {bound}{nodes}"
    yield text + "."


def remarks_on(knee: Knee, estimated: Sequence[int], noun: str) -> Iterator[str]:
    """`estimated` are the counts that lack a reference of their own."""
    most, first = knee.at_least_gpus, knee.points[0]
    beyond = [point for point in knee.points if point.gpus > most]
    if estimated:
        where = gpu_counts(estimated, noun)
        yield f"{knee.against} has no figure at {where}: it was estimated from other counts"
    if not knee.against and first.fed and not is_within(first.expected, first.throughput, knee.tolerance):
        yield (
            f"{count(first.gpus, noun)} gave {share(first):.1%} of the rate that the next counts agree on, "
            "and linear scaling is taken from those"
        )
    if dips := [point.gpus for point in knee.points if point.gpus < most and not point.fed]:
        yield f"the dip at {gpu_counts(dips, noun)} is no knee: a larger count is fed"
    if knee.max_gpus is None:
        if beyond:
            yield (
                f"{count(beyond[-1].gpus, noun)} gave {share(beyond[-1]):.1%} of {_yardstick(knee)}, which "
                "may be noise or the start of a knee: repeat that count, or measure a larger one"
            )
        return
    if lucky := [point.gpus for point in beyond if point.fed]:
        where = gpu_counts(lucky, noun)
        yield f"the good result at {where} does not move the knee: the drop persists around it"
    if not knee.against and most == first.gpus:
        yield "only the smallest count is fed, and it is its own yardstick: it may be starved too"
    if peak := peak_past(knee):
        yield growth_text(peak, noun)


def unproven_finding(knee: Knee, subject: str, stage: str | None = None, noun: str = "GPU") -> Finding | None:
    """If no knee was reached, but neither were the GPUs that are needed."""
    most, needed = knee.at_least_gpus, knee.needed_gpus
    if knee.max_gpus is not None or not needed or most >= needed:
        return None
    reason = (
        f"was seen to feed {most:,} of the {count(needed, noun)} that are needed, and no knee was reached"
    )
    evidence = (f"measure it with {count(needed, noun)}", *_sizing(knee, noun))
    figures = most, needed, f"{noun}s"
    return Finding(
        subject,
        State.UNTESTED,
        Kind.TOO_FEW_NODES,
        reason,
        Action.FIX_CONFIGURATION,
        stage,
        *figures,
        evidence,
    )


def needed_finding(knee: Knee, subject: str) -> Finding | None:
    """Of a table: unless it shows that the GPUs that are needed are fed."""
    finding = starved_finding(knee, subject) or unproven_finding(knee, subject)
    if finding or not knee.needed_gpus or not (idle := idle_from_the_start(knee)):
        return finding
    reason = f"utilisation is only {idle.utilization:.1%} at {count(idle.gpus, 'GPU')}: all may be starved"
    figures = 100 * (idle.utilization or 0), 100 * BUSY_UTILIZATION, "%"
    evidence = ("add a column of the throughput from a reference",)
    return Finding(subject, State.UNTESTED, Kind.NO_DATA, reason, Action.RETEST, None, *figures, evidence)


def starved_finding(
    knee: Knee, subject: str, stage: str | None = None, unit: str = "", noun: str = "GPU"
) -> Finding | None:
    """The warning, if the knee is under the GPUs that are needed."""
    starved = first_starved(knee)
    if starved is None or not knee.needed_gpus or knee.at_least_gpus >= knee.needed_gpus:
        return None
    shown = [point for point in knee.points if point.gpus >= knee.at_least_gpus][:_SHOWN_COUNTS]
    evidence = [
        f"{count(point.gpus, noun)}: {figure(point.throughput)} {unit}".rstrip()
        + f" against {figure(point.expected)} ({share(point):.1%})"
        + ("" if point.utilization is None else f", utilisation {point.utilization:.1%}")
        for point in shown
    ]
    fed = count(knee.at_least_gpus, noun)
    if starved.gpus > knee.at_least_gpus + 1:
        fed = f"{knee.at_least_gpus:,} to {starved.gpus - 1:,} {noun}s"
    if knee.needed_gpus < starved.gpus:
        fed = f"at least {count(knee.at_least_gpus, noun)}"
        evidence.append(f"{knee.needed_gpus:,} lies between the counts that were measured: measure it")
    return Finding(
        subject,
        State.WARNING,
        Kind.STARVED,
        f"feeds {fed} {_within(knee)}, of the {knee.needed_gpus:,} needed",
        Action.EXPAND_STORAGE,
        stage=stage,
        measured=knee.at_least_gpus,
        expected=knee.needed_gpus,
        unit=f"{noun}s",
        evidence=(*evidence, *_sizing(knee, noun)),
    )
