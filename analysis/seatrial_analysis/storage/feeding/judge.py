"""Judges training that is fed from one target: its knee, and its rate against a reference's."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from seatrial_analysis.findings import STORAGE, Action, Finding, Kind, Note, Remarks, State
from seatrial_analysis.knee.drop import share
from seatrial_analysis.knee.wording import (
    gpu_counts,
    growth_text,
    peak_past,
    starved_finding,
    unproven_finding,
)
from seatrial_analysis.stats.outliers import Rule
from seatrial_analysis.storage.clients import IN_MEMORY, ON_THE_STORAGE, commonest
from seatrial_analysis.storage.evidence import StorageSetup, Target, TargetJudgement, Tried
from seatrial_analysis.storage.feeding.runs import Cell, mode_label, mode_on
from seatrial_analysis.storage.feeding.search import Search
from seatrial_analysis.storage.feeding.waits import EMULATE
from seatrial_analysis.storage.readings import FILE_SYSTEM, READING_SHARE
from seatrial_analysis.storage.results import FeedPoint, StorageResult
from seatrial_analysis.wording import count, figure

_UNIT = "images/s"
_MORE_IMAGES = (
    "raise `images` until one accelerator's data is larger than a node's memory, or than the "
    "client's cache, whose size you state as `client_cache_mib`"
)


def judge_feeding(
    setup: StorageSetup, target: Target, tried: Sequence[Tried], stage: str, rule: Rule
) -> TargetJudgement:
    """`tried` holds whole trials of the target and its reference. No `rule` applies: nothing has peers."""
    search = Search(setup, target, tried)
    knee_trials = search.knee_trials()
    trials = list(dict.fromkeys(knee_trials + search.ratio_trials()))
    ratios = search.ratios()
    result = StorageResult(
        target.name,
        target.location,
        target.storage_nodes,
        facts=tuple(_facts(search)),
        emulated_step_s=search.emulated_step_s,
        feeding=tuple(_feed_points(search)),
        ratios=tuple(ratios),
        knee=search.knee,
    )
    return TargetJudgement(result, _Judge(search, stage).remarks(settled=not knee_trials), trials=trials)


def _cells(search: Search, target: Target) -> Iterator[tuple[str, int, Cell]]:
    for mode in dict.fromkeys(mode_on(target, mode) for mode in search.modes):
        for gpus in search.runs.counts(target, mode):
            yield mode_label(target, mode), gpus, search.runs.cell(target, mode, gpus)


def _feed_points(search: Search) -> Iterator[FeedPoint]:
    for target in filter(None, (search.target, search.reference)):
        for mode, gpus, cell in _cells(search, target):
            run = cell.best or cell.cached
            # A point has no way to say that these two are unknown.
            if run and run.utilization is not None and run.waiting_share is not None:
                yield FeedPoint(
                    target.name,
                    mode,
                    gpus,
                    run.nodes,
                    run.images_per_s,
                    run.read_gb_s,
                    run.utilization,
                    run.waiting_share,
                    run.share(READING_SHARE),
                    cached=run.cached is not None,
                )


def _facts(search: Search) -> Iterator[str]:
    if search.emulated_step_s is not None:
        yield f"The accelerators were emulated: each waits {figure(search.emulated_step_s)} s a step."
    if search.on_cpus:
        yield f"{EMULATE[0].upper()}{EMULATE[1:]}."
    if search.answer and len(search.modes) > 1 and search.reference:
        yield f"The knee is that of {search.modes[0]} reads."
    if search.reference is None:
        return
    yield f"The reference is {search.reference.name}, at {search.reference.location}."
    if any(cell.best and cell.best.cached is not None for *_, cell in _cells(search, search.reference)):
        yield (
            f"The nodes' memory served reads of {search.reference.name}, which is fine for a reference: "
            "it stands for storage that keeps no accelerator waiting."
        )


class _Judge:
    def __init__(self, search: Search, stage: str) -> None:
        self._search, self._stage = search, stage
        self._subject = STORAGE + search.target.name
        self._knee = search.knee
        self._remarks = Remarks()

    def remarks(self, *, settled: bool) -> Remarks:
        """Until the search has `settled`, only a confirmed shortfall is held against the target."""
        self._starvation(settled)
        self._counts_that_do_not_fit()
        if settled:
            self._host_limits()
            self._unmeasured()
            self._idle_accelerators()
            self._needed_gpus()
            said = {text for finding in self._remarks.findings for text in finding.evidence}
            for text in self._search.answer.remarks if self._search.answer else ():
                if text not in said:
                    self._note(text)
            if self._knee is None and not self._remarks.findings:
                reason = f"no knee can be found: that takes two {self._search.noun} counts, or a reference"
                self._untested(Kind.TOO_FEW_NODES, reason, Action.FIX_CONFIGURATION)
        return self._remarks

    def _counts(self, counts: Sequence[int]) -> str:
        return gpu_counts(counts, self._search.noun)

    def _note(self, text: str) -> None:
        self._remarks.notes.append(Note(self._subject, text, self._stage))

    def _untested(
        self,
        kind: Kind,
        reason: str,
        action: Action,
        *evidence: str,
        figures: tuple[float, float, str] | tuple[None, None, None] = (None, None, None),
    ) -> None:
        measured, expected, unit = figures
        self._remarks.findings.append(
            Finding(
                self._subject,
                State.UNTESTED,
                kind,
                reason,
                action,
                self._stage,
                measured,
                expected,
                unit,
                evidence,
            )
        )

    def _is_open(self, gpus: int) -> bool:
        """Whether the knee leaves it unknown how the storage fares at this count."""
        return self._knee is None or (self._knee.max_gpus is None and gpus > self._knee.at_least_gpus)

    def _starvation(self, settled: bool) -> None:
        knee, starved, noun = self._knee, self._search.starved, self._search.noun
        if knee is None or starved is None:
            return
        certain = settled or (knee.confirmed and starved.gpus <= (knee.needed_gpus or 0))
        if certain and (finding := starved_finding(knee, self._subject, self._stage, _UNIT, noun)):
            if peak := peak_past(knee):
                evidence = (*finding.evidence, growth_text(peak, noun))
                finding = replace(finding, action=Action.CHECK_NETWORK, evidence=evidence)
            self._remarks.findings.append(finding)

    def _counts_that_do_not_fit(self) -> None:
        search = self._search
        available = search.available_gpus
        left = sorted({g for g in search.setup.gpus if g > available and g not in search.measured})
        if not left:
            return
        text = f"{self._counts(left)} could not be tried: the nodes have {available:,}"
        if self._is_open(left[-1]):
            figures = (available, left[-1], f"{search.noun}s")
            remedy = "add nodes, or lower `gpus`"
            self._untested(Kind.TOO_FEW_NODES, text, Action.FIX_CONFIGURATION, remedy, figures=figures)
        else:
            self._note(text)

    def _host_limits(self) -> None:
        search = self._search
        if not search.limits:
            return
        unknown = sorted(gpus for gpus in search.limits if self._is_open(gpus))
        counts = unknown or sorted(search.limits)
        limit, point = search.limits[counts[0]], search.points[counts[0]]
        text = f"the hosts, not the storage, fall short at {self._counts(counts)}: {limit.cause}"
        if not unknown:
            self._note(text)
            return
        evidence = [
            f"{count(point.gpus, search.noun)}: {figure(point.throughput)} {_UNIT} against "
            f"{figure(point.expected)} ({share(point):.1%})",
            f"to test the storage that far, {limit.remedy}",
            *[EMULATE] * search.on_cpus,
        ]
        if search.starved:
            evidence.append(
                f"the storage falls short too, at {self._counts([search.starved.gpus])} or before"
            )
        figures = (point.throughput, point.expected, _UNIT)
        self._untested(Kind.CONFIGURATION, text, Action.FIX_CONFIGURATION, *evidence, figures=figures)

    def _unmeasured(self) -> None:
        search = self._search
        empty = [(mode, gpus, cell) for mode, gpus, cell in _cells(search, search.target) if not cell.runs]
        if cached := [(mode, gpus, cell.cached) for mode, gpus, cell in empty if cell.cached]:
            where = [(mode, gpus) for mode, gpus, _ in cached]
            self._gap(
                Kind.CONFIGURATION,
                Action.FIX_CONFIGURATION,
                where,
                "say nothing of the storage, since the nodes' memory may have served them",
                cached[0][2].cached or "",
                ON_THE_STORAGE if commonest(cached[0][2].clients, FILE_SYSTEM) in IN_MEMORY else _MORE_IMAGES,
            )
        lost = "have no total: a worker gave no rate, or the nodes did not start together"
        if where := [(mode, gpus) for mode, gpus, cell in empty if not cell.cached]:
            self._gap(Kind.NO_DATA, Action.RETEST, where, lost)
        if search.reference and (
            counts := sorted({gpus for _, gpus, cell in _cells(search, search.reference) if not cell.runs})
        ):
            reason = f"not compared with {search.reference.name}, which has no rate at {self._counts(counts)}"
            self._untested(Kind.NO_DATA, reason, Action.RETEST)

    def _gap(
        self, kind: Kind, action: Action, where: Sequence[tuple[str, int]], what: str, *evidence: str
    ) -> None:
        modes = list(dict.fromkeys(mode for mode, _ in where))
        counts = sorted({gpus for _, gpus in where})
        text = f"the trials of {' and '.join(modes)} reads at {self._counts(counts)} {what}"
        knee_mode = mode_label(self._search.target, self._search.modes[0])
        if modes != [knee_mode] or self._is_open(counts[-1]):
            self._untested(kind, text, action, *filter(None, evidence))
        else:
            self._note(text)

    def _idle_accelerators(self) -> None:
        search, findings = self._search, self._remarks.findings
        if search.waiting is None:
            return
        finding = search.waiting.finding(self._subject, self._stage)
        if search.setup.needed_gpus and search.keeps_busy(search.setup.needed_gpus):
            self._note("; ".join([finding.reason, *finding.evidence]))
            return
        if finding.kind is Kind.STARVED:  # before any knee
            findings[:] = [each for each in findings if each.kind is not Kind.STARVED]
        findings.append(finding)

    def _needed_gpus(self) -> None:
        """Unless another finding says why they were not reached."""
        if not (self._search.setup.needed_gpus and self._knee) or self._remarks.findings:
            return
        if finding := unproven_finding(self._knee, self._subject, self._stage, self._search.noun):
            self._remarks.findings.append(finding)
