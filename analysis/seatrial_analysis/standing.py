"""How each card stands today: what the runs so far have said of it, the newest last."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from seatrial_analysis.evidence import NodeRecord
from seatrial_analysis.findings import FLEET, STORAGE, Action, Finding, Kind, State, condemns_card, node_of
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
# What a job says of one card, when it runs to its end.
_OF_A_RANK = (Kind.STRAGGLER, Kind.BUSY)
_SETTLED = (Resolution.CLEARED, Resolution.REPLACED)
_WORST_FIRST = list(Health)
_JOB_SIZE = re.compile(r"(\d[\d,]*) device")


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
    _titles: dict[Finding, set[str]] = field(default_factory=dict)  # of the tests that found each
    _last_cards: dict[str, str] = field(default_factory=dict)  # the UUID that was last tested, by subject

    def add(self, result: NodeResult) -> None:
        """Only the same test of the same card clears a finding. Nothing clears a proven loss of data."""
        self.latest = result.findings
        for each in result.results:
            if each.uuid:
                self._last_cards[each.subject] = each.uuid
            if each.state is None and each.peers_value is not None:
                self.passed.update([each.uuid or each.subject] if "/" in each.subject else result.uuids)
            if each.state is not State.UNTESTED:
                for findings in self.findings.values():
                    findings[:] = [f for f in findings if not self._answers(each, result, f)]
        for findings in self.findings.values():
            findings[:] = [f for f in findings if not self._all_cards_answer(result, f)]
        found: dict[str, list[Finding]] = defaultdict(list)
        for finding in result.findings:
            if finding.kind not in _OF_THE_MOMENT and FROM_HEALTH_CHECKS not in finding.evidence:
                found[finding.subject].append(finding)
                self._titles[finding] = _titles_behind(finding, result.results)
        for subject, findings in found.items():
            self._restate(subject, findings)

    def _restate(self, subject: str, findings: Sequence[Finding]) -> None:
        """That something went untested takes no accusation's place."""
        accusations = [each for each in findings if each.state is not State.UNTESTED]
        for earlier in self.findings.values():
            earlier[:] = [each for each in earlier if not any(_restates(new, each) for new in accusations)]
        kept = [each for each in self.findings.get(subject, ()) if each.state is not State.UNTESTED]
        uuids = {each.uuid for each in kept}
        self.findings[subject] = [*kept, *(f for f in findings if accusations or f.uuid not in uuids)]

    def _answers(self, result: PastResult, run: NodeResult, finding: Finding) -> bool:
        """For better or worse. `result` is one of those of `run`."""
        if condemns_card(finding):
            return False
        if not result.unit:  # no figure, but the word that its stage's findings are settled
            return finding.subject == result.subject and (finding.stage or "") == result.stage
        of_card = "/" in result.subject
        if of_card:
            tested = finding.uuid == result.uuid and "/" in finding.subject
            if not (tested if finding.uuid and result.uuid else finding.subject == result.subject):
                return False
        elif finding.uuid and finding.uuid not in run.uuids:
            return False
        # A job compares its nodes with nobody, and may not have used all their cards.
        of_job = result.state is None and result.peers_value is None
        if of_job and not of_card and not _job_could_show(finding, result, run):
            return False
        same_test = self._is_same_test(result, finding)
        if not of_card and finding.subject != result.subject:  # on a card, from a test of its whole node
            return same_test and result.state is None and (not of_job or finding.kind in _OF_A_RANK)
        if of_job and finding.kind in _OF_SPEED:
            return False
        # A finding on a mount or a link is on something that another test may never have used.
        any_will_do = (finding.state is State.UNTESTED or finding.stage is None) and not finding.part
        return same_test or (any_will_do and result.state is None)

    def _all_cards_answer(self, run: NodeResult, finding: Finding) -> bool:
        """That a whole node was kept from a test of its cards, once every one of them has taken it."""
        if finding.state is not State.UNTESTED or "/" in finding.subject or finding.uuid or finding.part:
            return False
        cards = [each for each in run.results if "/" in each.subject and self._is_same_test(each, finding)]
        tested = {each.subject for each in cards if each.unit and each.state is not State.UNTESTED}
        return len(tested) >= max(len(run.uuids), 1) and not _is_of_network(finding)

    def _is_same_test(self, result: PastResult, finding: Finding) -> bool:
        titles = self._titles.get(finding)
        return result.title in titles if titles else finding.stage == result.stage

    def open_findings(self, devices: Sequence[Device]) -> list[Finding]:
        """But for those on a card that another has replaced, or that was only untested and is gone."""
        labels = {each.uuid: each.label for each in devices}
        held = []
        for finding in (each for findings in self.findings.values() for each in findings):
            node, _, label = finding.subject.partition("/")
            if finding.uuid is None:
                held.append(finding)
            elif finding.uuid in labels:  # perhaps in another slot
                held.append(replace(finding, subject=f"{node}/{labels[finding.uuid]}") if label else finding)
            elif label and label not in labels.values() and finding.state is not State.UNTESTED:
                replaced = self._last_cards.get(finding.subject, finding.uuid) != finding.uuid
                held += [] if replaced else [finding]
        return held

    def has_passed(self, node: str, device: Device) -> bool:
        return device.uuid in self.passed or f"{node}/{device.label}" in self.passed


def condemned_cards(standings: Iterable[Standing]) -> dict[str | None, Finding]:
    """By UUID."""
    held = (each for standing in standings for findings in standing.findings.values() for each in findings)
    return {each.uuid: each for each in held if condemns_card(each)}


def brought_along(
    node: str, devices: Sequence[Device], condemned: Mapping[str | None, Finding], known: Sequence[Finding]
) -> list[Finding]:
    """A card that was condemned in another node is no better in this one."""
    told = {each.uuid for each in known if condemns_card(each)}
    return [
        replace(condemned[device.uuid], subject=f"{node}/{device.label}", pci=device.pci)
        for device in devices
        if device.uuid in condemned and device.uuid not in told
    ]


def _titles_behind(finding: Finding, results: Sequence[PastResult]) -> set[str]:
    """A stage's name does not say what it ran, since each plan chooses its own. A title does."""
    subjects = (finding.subject, node_of(finding.subject))
    own = [each for each in results if each.stage == finding.stage and each.unit and each.subject in subjects]
    if finding.kind is Kind.STRAGGLER:  # it names its job, which ran to its end
        words = " ".join((finding.reason, *finding.evidence))
        if jobs := {each.title for each in own if f"{each.title} device" in words}:
            return jobs
    # A job that failed has no result. Those of its stage that ran well are not what found it.
    return {each.title for each in own if each.state is not None}


def _is_of_network(finding: Finding) -> bool:
    return finding.kind is Kind.UNREACHABLE or finding.action is Action.CHECK_NETWORK


def _job_could_show(finding: Finding, job: PastResult, run: NodeResult) -> bool:
    """Only its title has its size. One on part of a node does not say which cards it took."""
    size = job.title.rpartition(" on ")[2].replace(",", "")
    devices, of_node = int(size) if size.isdecimal() else 0, max(len(run.uuids), 1)
    if finding.subject == FLEET and (failed := _JOB_SIZE.search(finding.reason)):
        return devices >= int(failed[1].replace(",", ""))
    if _is_of_network(finding):
        return devices > of_node
    if finding.state is State.UNTESTED and finding.uuid is None and "/" not in finding.subject:
        return True
    # A card that another process used has shown nothing of its speed.
    busy = any(each.kind is Kind.BUSY and each.subject == finding.subject for each in run.findings)
    return devices >= of_node and not (busy and finding.kind is Kind.STRAGGLER)


def _restates(new: Finding, earlier: Finding) -> bool:
    """No lesser finding stands in for a proven loss of data."""
    if condemns_card(earlier):
        return condemns_card(new) and (new.uuid, new.kind) == (earlier.uuid, earlier.kind)

    def key(finding: Finding) -> tuple[object, ...]:
        return finding.subject, finding.uuid, finding.kind, finding.stage

    return key(new) == key(earlier)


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
