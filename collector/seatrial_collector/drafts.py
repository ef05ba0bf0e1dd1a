"""Draws up a run on the fleet as it is now: to be previewed, or submitted."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace

from seatrial_analysis.errors import InputError
from seatrial_analysis.evidence import Retest
from seatrial_analysis.findings import Note
from seatrial_analysis.results import RunPreview
from seatrial_collector.estimates import Durations, Forecast
from seatrial_collector.fleet import Fleet
from seatrial_collector.plans import Plan
from seatrial_collector.progress import summarize
from seatrial_collector.retests import RetestDraft
from seatrial_collector.state import Run
from seatrial_collector.waves.storage_targets import check_targets


@dataclass(frozen=True, slots=True)
class Draft:
    run: Run  # which has no number yet
    forecast: Forecast
    notes: Sequence[Note] = ()

    def preview(self) -> RunPreview:
        forecast = self.forecast
        notes = (*self.notes, *forecast.notes)
        return RunPreview(summarize(self.run), tuple(forecast.tasks), notes, forecast.learned)


class Drafts:
    def __init__(self, fleet: Fleet, durations: Durations, automatic: bool) -> None:
        self._fleet, self._durations, self._automatic = fleet, durations, automatic

    def of_plan(self, plan: Plan, text: str, names: Sequence[str], cluster: str | None) -> Draft:
        nodes = self._fleet.select(names, cluster, online_only=self._automatic)
        return self._draft(plan, text, nodes, cluster)

    def of_retest(self, retest: RetestDraft) -> Draft:
        draft = self._draft(retest.plan, retest.plan_text, retest.nodes, retest.cluster, retest.retest)
        return replace(draft, notes=retest.notes)

    def _draft(
        self, plan: Plan, text: str, nodes: list[str], cluster: str | None, retest: Retest | None = None
    ) -> Draft:
        fleet = self._fleet
        check_targets(plan)
        for stage in plan.stages:
            if stage.nodes and stage.nodes > len(nodes):
                raise InputError(
                    f"stage {stage.name} asks for {stage.nodes} nodes, but the run has {len(nodes)}"
                )
        simulated = any(fleet.nodes[name].inventory.simulated for name in nodes if name in fleet.nodes)
        run = Run(0, plan, text, nodes, cluster, time.time(), self._automatic, simulated)
        run.nodes, run.retest = fleet.snapshot(nodes, cluster), retest
        forecast = Forecast(run, self._durations)
        run.estimated_s = forecast.seconds
        return Draft(run, forecast)
