"""How each card stands today: what the runs so far have said of it, the newest last."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from seatrial_analysis.evidence import NodeRecord
from seatrial_analysis.findings import FLEET, STORAGE, Finding, Kind, State, node_of
from seatrial_analysis.health.during_run import FROM_HEALTH_CHECKS
from seatrial_analysis.hostlists import expand
from seatrial_analysis.inventory import Device
from seatrial_analysis.live import Health, NodeResult, PastResult
from seatrial_analysis.results import Judgement, Resolution, StageResult
from seatrial_analysis.retests.coverage import storage_clients
from seatrial_analysis.retests.follow_ups import open_findings as unsettled_findings

# The node's inventory tells these as they are now, as the health checks do theirs.
_OF_THE_MOMENT = (Kind.OFFLINE, Kind.MISSING, Kind.DRIVER, Kind.WRONG_MODEL)
_OF_SPEED = (Kind.SLOW, Kind.BELOW_FLOOR, Kind.FAST, Kind.LINK)
# Tests in one of these load a card alike. In GB/s are its memory, its PCIe link and its NVLinks.
_UNITS_OF_ONE_TEST = ("TFLOPS", "samples/s")
_SETTLED = (Resolution.CLEARED, Resolution.REPLACED)
_WORST_FIRST = list(Health)


def results_by_node(
    run: int, judged_at: float, judgement: Judgement, nodes: Mapping[str, NodeRecord]
) -> dict[str, NodeResult]:
    """Findings on the whole fleet come under its name."""
    results: dict[str, list[PastResult]] = defaultdict(list)
    findings: dict[str, list[Finding]] = defaultdict(list)
    for stage in judgement.stages:
        if stage.storage:  # which says nothing of any card
            for subject in _storage_subjects(stage):
                results[subject].append(PastResult(subject, stage.name, "was run again", None, None, ""))
            continue
        for group in stage.groups:
            for each in group.units:
                figures = each.median, group.median, stage.unit
                result = PastResult(each.subject, stage.name, group.title, *figures, each.state, each.uuid)
                results[node_of(each.subject)].append(result)
        if judgement.retest_of is None and any(group.peers for group in stage.groups):
            results[FLEET].append(PastResult(FLEET, stage.name, "was run again", None, None, ""))
        for model in stage.models:
            for point in model.points:
                title = f"{model.model} on {point.gpus:,}"
                # A retest's few nodes do not speak for the fleet.
                for node in (*expand(point.nodes), *([FLEET] if judgement.retest_of is None else [])):
                    results[node].append(
                        PastResult(node, stage.name, title, point.throughput.value, None, stage.unit)
                    )
    for earlier in (each.earlier for each in judgement.follow_ups if each.resolution in _SETTLED):
        title = f"settled a finding of run {judgement.retest_of}"
        results[node_of(earlier.subject)].append(
            PastResult(earlier.subject, earlier.stage or "", title, None, None, "")
        )
    for finding in unsettled_findings(judgement):
        findings[node_of(finding.subject)].append(finding)
    by_node = {}
    for node in {*results, *findings, FLEET}:
        inventory = nodes[node].inventory if node in nodes else None
        uuids = tuple(each.uuid for each in inventory.devices if not each.problem) if inventory else ()
        by_node[node] = NodeResult(run, judged_at, tuple(results[node]), tuple(findings[node]), uuids)
    return by_node


def _storage_subjects(stage: StageResult) -> set[str]:
    """The targets, and their clients, that a stage has tested to its end."""
    measured = [each for each in stage.storage if each.totals or each.checkpoints or each.feeding]
    if stage.next_trials or not measured:
        return set()
    return {FLEET, *storage_clients(stage), *(STORAGE + each.target for each in measured)}


@dataclass(slots=True)
class Standing:
    """Of one node."""

    findings: dict[str, list[Finding]] = field(default_factory=dict)  # by subject
    passed: set[str] = field(default_factory=set)  # by UUID; a CPU device, by subject
    latest: Sequence[Finding] = ()
    _tests: dict[Finding, PastResult] = field(default_factory=dict)  # what each finding was found by

    def add(self, result: NodeResult) -> None:
        """Only a like measurement clears a finding: a run that left a card untested does not."""
        self.latest = result.findings
        for each in result.results:
            if each.state is None and each.peers_value is not None:
                self.passed.update([each.uuid or each.subject] if "/" in each.subject else result.uuids)
            if each.state is not State.UNTESTED:
                self._supersede(each)
        found: dict[str, list[Finding]] = defaultdict(list)
        for finding in result.findings:
            if finding.kind not in _OF_THE_MOMENT and FROM_HEALTH_CHECKS not in finding.evidence:
                found[finding.subject].append(finding)
                if test := next((r for r in result.results if r.stage == finding.stage and r.unit), None):
                    self._tests[finding] = test
        for subject, findings in found.items():
            accusations = [each for each in findings if each.state is not State.UNTESTED]
            restated = {(each.kind, each.stage) for each in accusations}
            before = [each for each in self.findings.get(subject, ()) if each.state is not State.UNTESTED]
            kept = [each for each in before if (each.kind, each.stage) not in restated]
            self.findings[subject] = [*kept, *findings] if accusations or not before else before

    def _supersede(self, result: PastResult) -> None:
        """Drops the findings that this result answers, for better or worse."""

        def holds(finding: Finding) -> bool:
            if not result.unit:  # no figure, but the word that its stage's findings are settled
                return (finding.stage or "") != result.stage
            test, same_stage = self._tests.get(finding), finding.stage == result.stage
            if finding.part and not same_stage and (test is None or test.title != result.title):
                return True  # on a mount or a link, which another test may never have used
            if finding.subject != result.subject:  # on a card, from a test of its whole node
                return not (same_stage and result.state is None and result.peers_value is not None)
            if result.state is None and result.peers_value is None:
                # A job compares its nodes with nobody, and may not have used all their cards.
                return finding.kind in _OF_SPEED
            if result.state is not None and not same_stage:
                return True
            if test is None or finding.state is State.UNTESTED or same_stage or test.title == result.title:
                return False
            return finding.kind is Kind.DECAY or not (
                test.unit == result.unit and test.unit in _UNITS_OF_ONE_TEST
            )

        for subject, findings in self.findings.items():
            if result.subject in (subject, node_of(subject) if result.unit else subject):
                findings[:] = filter(holds, findings)

    def open_findings(self, devices: Sequence[Device]) -> list[Finding]:
        """But for those on a card that another has replaced, or that was only untested and is gone."""
        present, labels = {None, *(each.uuid for each in devices)}, {each.label for each in devices}

        def still_holds(finding: Finding) -> bool:
            label = finding.subject.partition("/")[2]
            gone = bool(label) and label not in labels and finding.state is not State.UNTESTED
            return finding.uuid in present or gone

        return [each for findings in self.findings.values() for each in findings if still_holds(each)]

    def has_passed(self, node: str, device: Device) -> bool:
        return device.uuid in self.passed or f"{node}/{device.label}" in self.passed


def health_of(
    node: str,
    device: Device | None,
    findings: Iterable[Finding],
    *,
    online: bool,
    testing: bool,
    passed: bool,
) -> Health:
    """A finding on a node holds for all its devices, unless it names one."""
    subject = f"{node}/{device.label}" if device else node
    healths = [
        Health.OFFLINE
        if not online
        else Health.OK
        if passed
        else Health.TESTING
        if testing
        else Health.UNTESTED
    ]
    for finding in findings:
        of_node = finding.subject == node and (device is None or finding.uuid in (None, device.uuid))
        if (of_node or finding.subject == subject) and finding.kind is not Kind.OFFLINE:
            healths.append(Health(finding.state.value))
    return min(healths, key=_WORST_FIRST.index)
