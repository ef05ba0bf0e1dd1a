"""Like cards that multiply the same inputs in the same way give the same bits. One that differs is wrong."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from seatrial_analysis.cards.accusations import accuse, outcome_of, retest_of
from seatrial_analysis.cards.confirmation import not_confirmed, why_no_retest
from seatrial_analysis.cards.examination import Examination
from seatrial_analysis.evidence import Attempt, Unit
from seatrial_analysis.findings import FLEET, Action, Finding, Kind, Note, State
from seatrial_analysis.hostlists import fold
from seatrial_analysis.inventory import DeviceKind
from seatrial_analysis.readings import ANSWER, ANSWER_BASIS, CHECKED_SHARE
from seatrial_analysis.stats.outliers import Rule
from seatrial_analysis.wording import count

_DIGEST_CHARS = 16
_MOST_NAMED = 8


@dataclass(slots=True)
class _Ballot:
    unit: Unit
    basis: str
    answer: str | None  # None: its product did not repeat
    task: int | None


def examine_answers(examination: Examination) -> None:
    electorates: dict[tuple[str, str | None], list[_Ballot]] = defaultdict(list)
    silent, shares = [], []
    for unit, attempt in examination.measured:
        if ballot := _ballot(unit, attempt):
            inventory = examination.nodes[unit.node].inventory
            electorates[ballot.basis, inventory.versions.get("driver") if inventory else None].append(ballot)
        else:
            silent.append(unit)
        if (outcome := outcome_of(attempt)) and (share := outcome.figures.get(CHECKED_SHARE)) is not None:
            examination.figures.setdefault(unit.subject, {})[CHECKED_SHARE] = share
            shares.append(share)
    noun = "card" if examination.group.device_kind is DeviceKind.GPU else "device"
    agreeing = [_Vote(examination, ballots, noun).hold() for ballots in electorates.values()]
    if electorates:
        examination.facts.append(_fact(agreeing, len(examination.measured), shares, noun))
    if any(agreeing) and (alone := [each[0] for each in electorates.values() if len(each) == 1]):
        text = (
            f"no other {noun} could confirm the answer of {_names(alone)} in {examination.stage.name}: "
            "its driver, libraries or number of processors differs from all the others'"
        )
        examination.remarks.notes.append(Note(FLEET, text, examination.stage.name))
    if silent:
        text = (
            f"the answers of {count(len(silent), noun)} were not checked in {examination.stage.name}: "
            f"the agents of {fold({unit.node for unit in silent})} are too old to report them"
        )
        examination.remarks.notes.append(Note(FLEET, text, examination.stage.name))


def _ballot(unit: Unit, attempt: Attempt | None) -> _Ballot | None:
    outcome = outcome_of(attempt) if attempt else None
    if attempt is None or outcome is None or not (basis := outcome.details.get(ANSWER_BASIS)):
        return None
    return _Ballot(unit, basis, outcome.details.get(ANSWER) or None, attempt.task)


def _fact(agreeing: Sequence[int], devices: int, shares: Sequence[float], noun: str) -> str:
    backed = sum(agreeing)
    if not backed:
        text = f"No {noun}'s answer could be confirmed by another's"
    elif len(agreeing) > 1:
        text = (
            f"{backed:,} of {count(devices, noun)} gave the same answer as their like, bit for bit, "
            f"in {len(agreeing):,} sets that differ in software or hardware"
        )
    else:
        whom = f"All {devices:,}" if backed == devices else f"{backed:,} of {devices:,}"
        text = f"{whom} {noun}s gave the same answer, bit for bit"
    if not shares:
        return text
    least = f"{int(100 * min(max(min(shares), 0), 1) + 1e-6)}%"
    return f"{text}; {'' if min(shares) == max(shares) else 'at least '}{least} of products were checked"


def _names(ballots: Sequence[_Ballot]) -> str:
    names = sorted(ballot.unit.subject for ballot in ballots)
    more = f" and {len(names) - _MOST_NAMED:,} more" if len(names) > _MOST_NAMED else ""
    return ", ".join(names[:_MOST_NAMED]) + more


def _said(answer: str | None) -> str:
    return answer[:_DIGEST_CHARS] if answer else "a product that did not repeat"


class _Vote:
    """Among cards of one basis and one driver."""

    def __init__(self, examination: Examination, ballots: Sequence[_Ballot], noun: str) -> None:
        self._examination, self._ballots, self._noun = examination, ballots, noun
        self._stage = examination.stage.name
        self._sides: dict[str, list[_Ballot]] = defaultdict(list)
        self._unsteady: list[_Ballot] = []
        for ballot in ballots:
            (self._sides[ballot.answer] if ballot.answer else self._unsteady).append(ballot)
        self._voters = len(ballots) - len(self._unsteady)
        self._leaders = max(self._sides.values(), key=len, default=[])
        self._decided = len(self._leaders) > 1 and 2 * len(self._leaders) > self._voters

    def hold(self) -> int:
        """Returns how many gave the commonest answer, where several did."""
        loners = [side[0] for side in self._sides.values() if len(side) == 1]
        # Faults do not agree bit for bit, so those who agree are not accused.
        blocs = [side for side in self._sides.values() if len(side) > 1 and side is not self._leaders]
        if blocs:
            self._report_blocs(blocs)
        if self._decided:
            for ballot in loners:
                peers = f"{len(self._leaders):,} like {self._noun}s"
                self._suspect(ballot, f"its matrix product differs from the one on which {peers} agree")
            self._check_second_answers()
        elif loners and self._voters > 1:
            self._report_deadlock(loners)
        if self._unsteady:
            self._judge_unsteady()
        return len(self._leaders) if len(self._leaders) > 1 else 0

    def _suspect(self, ballot: _Ballot, reason: str) -> None:
        examination, unit = self._examination, ballot.unit
        state, retest = State.FAULTY, retest_of(unit)
        again = _ballot(unit, retest)
        evidence = [f"it gave {_said(ballot.answer)}; see task {ballot.task}"]
        if self._decided:
            evidence.append(f"expected {_said(self._leaders[0].answer)}")
        if again and again.basis == ballot.basis:
            if again.answer == ballot.answer:
                evidence.append("confirmed by a retest, which did the same")
            else:
                evidence.append(f"a retest gave {_said(again.answer)}: two answers to one question")
        elif retest:
            state = State.WARNING
            evidence.append("not confirmed: its retest ran on other software, and cannot be compared")
        elif needless := why_no_retest(examination.stage, examination.group):
            evidence.append(needless)
        elif examination.comparison.rule is Rule.ROBUST:
            state = State.WARNING
            examination.unconfirmed_nodes.add(unit.node)
            evidence.append(not_confirmed(unit))
        self._accuse(unit, state, reason, evidence)

    def _check_second_answers(self) -> None:
        """Of cards that were right, and ran again for their speed or for a neighbour."""
        retested = [(b, _ballot(b.unit, retest_of(b.unit))) for b in self._leaders if b.unit.retests]
        seconds = [(first, again) for first, again in retested if again and again.basis == first.basis]
        tally = Counter(again.answer for _, again in seconds)
        for first, again in seconds:
            if again.answer != first.answer and tally[again.answer] == 1:
                evidence = [
                    f"expected {_said(first.answer)}, as it and its peers gave at first",
                    f"a retest gave {_said(again.answer)}; see task {again.task}",
                ]
                self._accuse(first.unit, State.FAULTY, "it gave two answers to one matrix product", evidence)

    def _judge_unsteady(self) -> None:
        on_node = Counter(ballot.unit.node for ballot in self._ballots)
        unsteady_on_node = Counter(ballot.unit.node for ballot in self._unsteady)
        peers_repeat = self._voters > max(1, len(self._unsteady))
        unchecked = []
        for ballot in self._unsteady:
            node = ballot.unit.node
            # A whole node that does not repeat has a setting of its own, sooner than so many faults.
            if peers_repeat and not unsteady_on_node[node] == on_node[node] > 1:
                peers = f"{self._voters:,} like {self._noun}s"
                self._suspect(ballot, f"its matrix product does not repeat, where those of {peers} do")
            else:
                unchecked.append(ballot)
        if not unchecked:
            return
        reason = f"exact checks were impossible on {_names(unchecked)}, as the same product did not repeat"
        # cuBLAS promises the same bits on every run. A CPU's libraries do not.
        if self._examination.group.device_kind is DeviceKind.CPU:
            self._note(reason)
        else:
            self._on_fleet(State.UNTESTED, Kind.NO_DATA, reason, Action.FIX_CONFIGURATION)

    def _report_blocs(self, blocs: Sequence[Sequence[_Ballot]]) -> None:
        members = [ballot for bloc in blocs for ballot in bloc]
        nodes = {ballot.unit.node for ballot in members}
        answers = count(len(blocs) + 1, "answer")
        sides = {(b.unit.node, b.answer) for side in (self._leaders, *blocs) for b in side}
        if len(sides) == len({node for node, _ in sides}):
            self._note(
                f"like {self._noun}s gave {answers}: those of {fold(nodes)} agree with each other and "
                "not with the rest. Faults do not agree bit for bit, so compare the nodes' software"
            )
        else:
            reason = (
                f"like {self._noun}s gave {answers}: {_names(members)} agree with each other and not with "
                "their neighbours. Faults do not agree bit for bit, so compare firmware and settings"
            )
            self._on_fleet(State.WARNING, Kind.CORRUPT, reason, Action.FIX_CONFIGURATION)

    def _report_deadlock(self, loners: Sequence[_Ballot]) -> None:
        if len(loners) == self._voters > 2:
            reason = (
                f"no two of {self._voters:,} like {self._noun}s gave the same matrix product, "
                "so their software does not repeat and their answers cannot be compared"
            )
            self._on_fleet(State.UNTESTED, Kind.NO_DATA, reason, Action.FIX_CONFIGURATION)
        else:
            reason = (
                f"no like {self._noun} confirms the matrix product of {_names(loners)}, and no majority "
                f"says which is right: test them beside more {self._noun}s"
            )
            self._on_fleet(State.WARNING, Kind.CORRUPT, reason, Action.RETEST)

    def _accuse(self, unit: Unit, state: State, reason: str, evidence: Sequence[str]) -> None:
        action = Action.REPLACE if state is State.FAULTY else Action.RETEST
        finding = Finding(unit.subject, state, Kind.CORRUPT, reason, action, evidence=tuple(evidence))
        accuse(self._examination, unit, finding)

    def _on_fleet(self, state: State, kind: Kind, reason: str, action: Action) -> None:
        evidence = (f"expected one answer from {count(len(self._ballots), self._noun)}",)
        finding = Finding(FLEET, state, kind, reason, action, self._stage, evidence=evidence)
        self._examination.remarks.findings.append(finding)

    def _note(self, text: str) -> None:
        self._examination.remarks.notes.append(Note(FLEET, text, self._stage))
