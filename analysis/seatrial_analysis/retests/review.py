"""What a retest makes of each earlier finding. Only what is measured again, and passes, is cleared."""

from collections import defaultdict

from seatrial_analysis.delivery import card_count
from seatrial_analysis.evidence import Retest, RunEvidence
from seatrial_analysis.findings import (
    FLEET,
    STORAGE,
    SWITCH,
    Action,
    Finding,
    Kind,
    State,
    condemns_card,
    is_of_many,
    node_of,
    worst_first,
)
from seatrial_analysis.health.during_run import FROM_HEALTH_CHECKS
from seatrial_analysis.health.records import NVLINK_CHECK
from seatrial_analysis.hostlists import fold
from seatrial_analysis.inventory import Device, DeviceKind, Inventory
from seatrial_analysis.links.gaps import rails_in
from seatrial_analysis.results import Judgement, Resolution
from seatrial_analysis.retests.coverage import measured_by_stage, outstanding
from seatrial_analysis.retests.links import of_rails
from seatrial_analysis.retests.storage import of_client, of_target
from seatrial_analysis.stats.outliers import GPU_TOLERANCE, MIN_PEERS
from seatrial_analysis.wording import figure

# Lines of evidence. Each stands before a subject, and says where cards were when the retest was asked for.
MOVED_TO = "the card has since moved to "
SLOT_FILLED_FROM = "its slot now holds the card that was "
NOT_SEEN_AGAIN = (
    "not seen again, but such errors come and go, so it stands until the card is replaced. "
    "If the cause was found elsewhere, run the whole plan anew, and delete the runs that name it"
)

_OF_SPEED = (Kind.SLOW, Kind.BELOW_FLOOR, Kind.LINK)
Resolved = tuple[Resolution, str]


def _marked(finding: Finding, mark: str) -> str | None:
    return next((line.removeprefix(mark) for line in finding.evidence if line.startswith(mark)), None)


def _name(card: Device | Finding) -> str:
    return card.serial or card.uuid or "unknown"


class Review:
    """What a retest found and measured, laid out for looking up each earlier finding."""

    def __init__(self, evidence: RunEvidence, retest: Retest, judgement: Judgement) -> None:
        self._evidence, self._retest, self._judgement = evidence, retest, judgement
        self._measured = measured_by_stage(evidence, judgement)
        self.owed = outstanding(evidence, self._measured)
        self.found: dict[str, list[Finding]] = defaultdict(list)  # by node, switch or fleet
        for finding in judgement.findings:
            self.found[node_of(finding.subject)].append(finding)
        self._seen: dict[str, list[Finding]] = defaultdict(list)  # by the health checks, by subject
        for finding in evidence.health:
            self._seen[finding.subject].append(finding)
        self.cards = {
            device.uuid: (f"{name}/{device.label}", device)
            for name, node in evidence.nodes.items()
            for device in (node.inventory.devices if node.inventory else ())
        }
        self._units = {
            (stage.name, unit.subject): (group, unit)
            for stage in judgement.stages
            for group in stage.groups
            for unit in group.units
        }
        matrices = (each for stage in judgement.stages for group in stage.groups for each in group.links)
        links = (link for matrix in matrices for link in matrix.links if link.state is None)
        self._good_ends = {end for link in links for end in (link.source, link.target)}
        self._stages_by_node: dict[str, list[str]] = defaultdict(list)
        for stage, nodes in retest.nodes_by_stage.items():
            for node in nodes:
                self._stages_by_node[node].append(stage)

    def resolve(self, earlier: Finding) -> Resolved:
        if is_of_many(earlier.subject):
            return self._of_many(earlier)
        if earlier.uuid is None:
            return self._of_subject(earlier, earlier.subject)
        if earlier.uuid in self.cards:
            subject = self.cards[earlier.uuid][0]
            resolution, text = self._of_subject(earlier, subject)
            if resolution is Resolution.CLEARED and condemns_card(earlier):
                resolution, text = Resolution.REMAINS, NOT_SEEN_AGAIN
            moved = earlier.subject not in (subject, node_of(subject))
            return resolution, f"moved to {subject}: {text}" if moved else text
        if place := _marked(earlier, MOVED_TO):
            return Resolution.UNTESTED, f"moved to {place}, where it was not measured"
        return self._of_successor(earlier)

    def _of_many(self, earlier: Finding) -> Resolved:
        stage = earlier.stage
        again = [f for f in self.found[earlier.subject] if stage is None or f.stage == stage]
        if accusation := next((each for each in again if each.state is not State.UNTESTED), None):
            return Resolution.REMAINS, accusation.reason
        if again:
            return Resolution.UNTESTED, again[0].reason
        if earlier.subject.startswith(STORAGE):
            return of_target(earlier, self._evidence, self._judgement)
        stages = [stage] if stage else list(self._retest.nodes_by_stage)
        owed = {node for name in stages for node in self.owed[name]}
        measured = {node_of(each) for name in stages for each in self._measured.get(name, ())}
        if earlier.subject != FLEET:
            switch = earlier.subject.removeprefix(SWITCH)
            members = {name for name, node in self._evidence.nodes.items() if switch in node.switches}
            # One that slowed all its own nodes shows in them. An uplink shows only when it is loaded.
            by_its_nodes = (
                earlier.action is Action.CHECK_NETWORK and measured & members and measured - members
            )
            if not (by_its_nodes or earlier.subject in self._good_ends):
                return Resolution.UNTESTED, "no traffic through it was measured"
            owed &= members
        if earlier.state is State.UNTESTED or earlier.subject != FLEET:
            owed = {node for node in owed if not self.found[node]}  # those answer for themselves
        if owed:
            return Resolution.UNTESTED, f"{fold(sorted(owed))} was not measured"
        if not measured and not any(each.needless for each in self._evidence.stages if each.name in stages):
            return Resolution.UNTESTED, "nothing was measured"
        return Resolution.CLEARED, f"not found again in {' and '.join(stages)}"

    def _of_successor(self, earlier: Finding) -> Resolved:
        node = node_of(earlier.subject)
        record = self._evidence.nodes.get(node)
        if record is None or record.inventory is None:
            return self._of_subject(earlier, earlier.subject)
        devices = record.inventory.devices
        in_slot = [each for each in devices if each.pci and each.pci == earlier.pci]
        in_slot += [each for each in devices if f"{node}/{each.label}" == earlier.subject]
        if not in_slot:
            resolution, text = self._of_subject(earlier, earlier.subject)
            if resolution is Resolution.REMAINS:
                return resolution, text
            return Resolution.UNTESTED, f"serial {_name(earlier)} is gone, and no card has taken its place"
        swap = f"serial {_name(earlier)} is now {_name(in_slot[0])}"
        if origin := _marked(earlier, SLOT_FILLED_FROM):
            swap += f" (not new: it was {origin})"
            donor = self._evidence.nodes.get(node_of(origin))
            if donor is None or donor.inventory is None:
                return Resolution.UNTESTED, f"{swap}, and may have gone there, where it was not measured"
        subject = f"{node}/{in_slot[0].label}"
        # Whatever is wrong with the new card, the repair is not done.
        if own := [f for f in self.found[node] if f.subject == subject and f.state is not State.UNTESTED]:
            return Resolution.REMAINS, f"{swap}, which has a finding too: {own[0].reason}"
        resolution, text = self._of_subject(earlier, subject)
        if resolution is Resolution.CLEARED:
            return Resolution.REPLACED, f"{swap}, which passed"
        return resolution, f"{swap}: {text}"

    def _of_subject(self, earlier: Finding, subject: str) -> Resolved:
        node = node_of(subject)
        record = self._evidence.nodes.get(node)
        if record is None:
            return Resolution.UNTESTED, "was not part of this retest"
        devices = record.inventory.devices if record.inventory else ()
        card = next((each for each in devices if f"{node}/{each.label}" == subject), None)
        bearing = [each for each in self.found[node] if _bears_on(each, earlier, subject, card)]
        bearing += [
            each
            for each in self._seen[subject]
            if (each.kind, each.part) == (earlier.kind, earlier.part)
            and FROM_HEALTH_CHECKS in earlier.evidence
        ]
        if earlier.kind is Kind.NVLINK:  # links are not counted just after a boot, as one follows a repair
            subjects = [subject] if card else [node, *(f"{node}/{each.label}" for each in devices)]
            seen = (each for name in subjects for each in self._seen[name])
            bearing += [each for each in seen if (each.kind, each.part) == (Kind.UNCHECKED, NVLINK_CHECK)]
        if bearing:
            worst = worst_first(bearing)[0]
            text = worst.reason if worst.subject == subject else f"{worst.subject}: {worst.reason}"
            if worst.state is not State.UNTESTED and worst.kind is not earlier.kind:
                text = f"now with another finding: {text}"
            return Resolution.UNTESTED if worst.state is State.UNTESTED else Resolution.REMAINS, text
        if (earlier.kind, earlier.part) == (Kind.NVLINK, "links") and _has_card_out(record.inventory):
            return (
                Resolution.UNTESTED,
                "a card of the node is silent or hidden, or has MIG on: links to it do not count",
            )
        if earlier.part and any(
            each.name == earlier.stage and each.storage for each in self._evidence.stages
        ):
            return of_client(earlier, self._evidence, self._judgement)
        cards = card_count(record.inventory) if record.inventory else 0
        if earlier.kind is Kind.MISSING and card is None and cards < (earlier.expected or 0):
            return Resolution.REMAINS, f"the node still has {cards} of {earlier.expected:.0f} GPUs"
        tested = subject if card else node  # a port, a fan or a disk is tested by its node's load
        stages = [earlier.stage] if earlier.stage else self._stages_by_node[node]
        taken = [each for each in stages if tested in self._measured.get(each, ())]
        if not taken:
            why = worst_first(self.found[node])[:1]
            because = "".join(f" ({each.subject}: {each.reason})" for each in why)
            return Resolution.UNTESTED, f"was not measured in {' or '.join(stages) or 'any stage'}{because}"
        if earlier.stage and (earlier.stage, subject) in self._units:
            if earlier.kind is Kind.LINK and rails_in(earlier.part):
                kind = devices[0].kind if devices else DeviceKind.GPU
                return of_rails(earlier, self._units[earlier.stage, subject][0], kind)
            return self._of_figure(
                earlier, subject, is_new=bool(card and earlier.uuid not in (None, card.uuid))
            )
        return Resolution.CLEARED, f"passed {' and '.join(taken)}"

    def _of_figure(self, earlier: Finding, subject: str, *, is_new: bool) -> Resolved:
        """With too few peers, or slow ones, a slow unit would not stand out: so its own past is asked."""
        group, unit = self._units[earlier.stage or "", subject]
        passed, few = f"passed {earlier.stage}", group.peers < MIN_PEERS
        if earlier.kind is Kind.CORRUPT and few and not is_new:
            return Resolution.UNTESTED, "its peers were too few to vote on its answers"
        was, expected = earlier.measured, earlier.expected
        if earlier.kind not in _OF_SPEED or not (unit.median and was and expected):
            return Resolution.CLEARED, passed
        now = f"{figure(unit.median)} {earlier.unit}"
        if earlier.kind is not Kind.BELOW_FLOOR:
            steady, halfway = was < (1 - GPU_TOLERANCE.floor) * expected, (was + expected) / 2
            if steady and unit.median < halfway and (few or (group.median or 0) < halfway):
                return Resolution.UNTESTED, f"it has only {now}, but its peers were too few or no faster"
            if few and not steady:
                return Resolution.UNTESTED, "its peers were too few to show its dips"
        # An older link finding may have the figure of one rail.
        before = "" if earlier.kind is Kind.LINK else f", where it had {figure(was)}"
        return Resolution.CLEARED, f"{passed}: {now}{before}"


def _has_card_out(inventory: Inventory | None) -> bool:
    return bool(inventory and (inventory.hidden_pci_gpus or any(each.problem for each in inventory.devices)))


def _bears_on(finding: Finding, earlier: Finding, subject: str, card: Device | None) -> bool:
    """Whether a finding on the same node keeps the subject from having passed what it failed before."""
    same_test = earlier.stage is None or finding.stage in (None, earlier.stage)
    same_kind = (finding.kind, finding.part) == (earlier.kind, earlier.part)
    if card:
        own = finding.subject == subject or finding.uuid == card.uuid
        of_node = "/" not in finding.subject and finding.uuid is None
        return (own and (same_test or same_kind)) or (
            of_node and earlier.stage is not None and finding.stage == earlier.stage
        )
    if FROM_HEALTH_CHECKS in earlier.evidence or "/" in subject:
        return finding.subject == subject and (same_kind or finding.kind is Kind.MISSING)
    return same_test and FROM_HEALTH_CHECKS not in finding.evidence
