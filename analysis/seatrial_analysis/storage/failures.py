"""One target's trials, in order: which are whole, which nodes are dropped, and who is to blame."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace

from seatrial_analysis.findings import STORAGE, Action, Finding, Kind, Note, Remarks, State
from seatrial_analysis.outcomes import Ending
from seatrial_analysis.storage.clients import usable
from seatrial_analysis.storage.evidence import TRAIN, Client, StorageSetup, Target, Tried
from seatrial_analysis.storage.mishaps import LASTING, Cause, Mishap, mishap_of, node_finding, target_finding
from seatrial_analysis.storage.mounts import Mounts
from seatrial_analysis.storage.readings import Problem
from seatrial_analysis.storage.results import StorageTrial
from seatrial_analysis.wording import count

MAX_SPOILT_TRIALS = 16
_MAX_LATE_STARTS = 3  # of one trial
_SEVERAL = 3  # nodes, whose failing alike needs no second opinion


@dataclass(frozen=True, slots=True)
class RuledOut:
    """A target, or one client of it, that later stages leave alone."""

    target: str
    node: str | None
    why: str


class History:
    """Nodes that fail where others work are to blame. While none has worked since, they are in doubt."""

    def __init__(
        self, setup: StorageSetup, target: Target, stage: str, run_stopped: bool, mounts: Mounts
    ) -> None:
        self.target = target
        self.strays = mounts.strays()  # known from all trials, since a later one may show up an earlier
        self._mount_notes = mounts.notes()
        self.whole: list[Tried] = []
        self.dropped: dict[str, Mishap] = {}
        self.failure: Finding | None = None  # of the target itself, which is then left alone
        self.left_out: set[str] = set()  # for what an earlier stage found
        self._left_out_notes: list[Note] = []
        self._failure_cause: Cause | None = None
        self._setup, self._stage, self._run_stopped = setup, stage, run_stopped
        self._on_device = setup.workload == TRAIN and "emulated_step_seconds" not in setup.settings
        self._seen: set[str] = set()  # that were in a trial
        self._worked: set[str] = set()
        self._strikes: dict[str, list[Mishap]] = defaultdict(list)
        self._doubted: list[Mishap] = []
        self._doubtful_trials = 0
        self._late: Counter[StorageTrial] = Counter()
        self._spoilt: list[StorageTrial] = []

    def leave_out(self, earlier: Iterable[RuledOut]) -> None:
        """After its trials are added: a stored run may have tried them all the same."""
        for each in earlier:
            nodes = (
                self._setup.ranks_by_node.keys() & {each.node}
                if each.node
                else set(self._setup.ranks_by_node)
            )
            if each.target == self.target.name and nodes and self._seen.isdisjoint(nodes):
                self.left_out |= nodes
                text = f"was left out of {self._stage}: {each.why}"
                self._left_out_notes.append(Note(each.node or STORAGE + each.target, text, self._stage))

    def ruled_out(self) -> list[RuledOut]:
        """Not a node that hung in real training, where its card may be the cause."""
        name = self.target.name
        causes: dict[str | None, Cause | None] = {None: self._failure_cause}
        for node, each in self.dropped.items():
            if not (each.on_device and each.cause is Ending.HUNG):
                causes[node] = each.cause
        return [
            RuledOut(name, node, f"{name if node else 'it'} {LASTING[cause]} in {self._stage}")
            for node, cause in causes.items()
            if cause is not None and cause in LASTING
        ]

    def add(self, tried: Tried, *, last: bool) -> None:
        trial = tried.trial
        # Those of `question`: they ask who works, and are no part of the workload's own series.
        asks = trial.confirms and (self._doubted or (self._spoilt and self._seen.isdisjoint(trial.nodes)))
        self._seen.update(trial.nodes)
        clients, mishaps = self._sort_out(tried)
        worked = set(trial.nodes).difference((each.node for each in mishaps), self.strays)
        self._worked |= worked
        if worked:
            self._doubted, self._doubtful_trials = [], 0
        if last and self._run_stopped and any(each.cause is Ending.STOPPED for each in mishaps):
            # The stop says nothing of its nodes, and must not undo what they measured before.
            self._drop([each for each in mishaps if each.cause is not Ending.STOPPED], bool(worked))
        elif mishaps:
            self._spoilt.append(trial)
            self._drop(mishaps, bool(worked))
        elif not self.strays.keys().isdisjoint(trial.nodes):
            # Only one counts, to bring on a `question`: many may have run before the mount was seen anywhere.
            self._spoilt = self._spoilt or [trial]
        elif not tried.together and not asks:
            self._spoilt.append(trial)
            self._late[trial] += 1
            if self._late[trial] >= _MAX_LATE_STARTS:
                reason = (
                    f"{count(len(trial.nodes), 'node')} did not start together in {_MAX_LATE_STARTS} tries"
                )
                self.give_up(
                    reason,
                    "some began late: look for a paused agent, or a poor link to the collector",
                )
        elif not asks:
            self.whole.append(replace(tried, clients=clients))

    def settle(self, sound: Collection[str], wanted: Collection[str]) -> None:
        """Decides on the target itself. Of the `sound` nodes, the `wanted` ones have trials ahead."""
        if self._doubted and not sound:
            self._blame(self._doubted)
        if self._seen.issuperset(wanted):
            self._blame_if_most()
        if wanted and len(self._spoilt) >= MAX_SPOILT_TRIALS:
            self.give_up(f"{len(self._spoilt)} of its trials failed or started apart")

    def give_up(self, reason: str, *evidence: str) -> None:
        subject, reason = STORAGE + self.target.name, f"was not measured in full: {reason}"
        self.failure = self.failure or Finding(
            subject, State.UNTESTED, Kind.NO_DATA, reason, Action.RETEST, self._stage, evidence=evidence
        )

    def question(self, sound: Sequence[str], planned: Iterable[StorageTrial]) -> StorageTrial | None:
        """A trial that only finds out who works, where the workload's own would stumble from node to node."""
        if self.failure or not 0 < len(self._spoilt) < MAX_SPOILT_TRIALS:
            return None
        ranks: dict[str, int] = {}
        if self._doubted and sound:
            # Far from the first nodes, which may share a rack.
            ranks = dict.fromkeys((sound[len(sound) // 2], sound[-1]), 1)
        elif len(self.dropped) + len(self.strays) > 1:
            pairs = (pair for each in planned for pair in zip(each.nodes, each.ranks, strict=True))
            ranks = {node: number for node, number in pairs if node not in self._seen}
        if not ranks:
            return None
        mode = self._spoilt[-1].mode
        return StorageTrial(self.target.name, tuple(ranks), tuple(ranks.values()), mode, confirms=True)

    def remarks(self, sound: Collection[str]) -> Remarks:
        remarks = Remarks([self.failure] if self.failure else [], [*self._mount_notes, *self._left_out_notes])
        remarks.findings += [each for node, each in self.strays.items() if node not in self.dropped]
        undecided = {each.node for each in self._doubted} if sound and not self.target.local else set()
        others = len(self._worked.difference(self.dropped))
        contrast = [f"it worked on {count(others, 'other node')}"] * (others > 0 and not self.target.local)
        for node, mishap in self.dropped.items():
            if self._run_stopped and mishap.cause is Ending.STOPPED:
                continue
            finding = node_finding(mishap, self.target, self._stage, *contrast)
            if node in undecided:
                why = "no other node has tried it since, so the cause may lie with the target"
                finding = node_finding(mishap, self.target, self._stage, why)
                finding = replace(finding, state=State.UNTESTED)
            remarks.findings.append(finding)
        for node, strikes in self._strikes.items():
            if strikes and node not in self.dropped:
                text = f"lost {count(len(strikes), 'trial')} of {self.target.name}: {strikes[-1].message}"
                remarks.notes.append(Note(node, text, self._stage))
        return remarks

    def _sort_out(self, tried: Tried) -> tuple[list[Client], list[Mishap]]:
        clients, failed = [], defaultdict(list)
        nodes = set(tried.trial.nodes)
        for client in (each for each in tried.clients if each.node in nodes):
            finished = client.outcome.ending is Ending.FINISHED
            if finished and (sound := usable(client, self._setup.workload)):
                clients.append(sound)
            else:
                failed[client.node].append(client)
        good = {client.node for client in clients}.difference(failed)
        bad = (node for node in tried.trial.nodes if node not in good)
        return clients, [mishap_of(node, failed[node], self._on_device, self._setup.workload) for node in bad]

    def _drop(self, mishaps: Sequence[Mishap], others_worked: bool) -> None:
        dropped = []
        for mishap in mishaps:
            self._strikes[mishap.node].append(mishap)
            if len(self._strikes[mishap.node]) >= mishap.tries:
                self.dropped[mishap.node] = mishap
                dropped.append(mishap)
        open_to_doubt = [each for each in dropped if self._may_be_the_targets(each)]
        # Space is shared, so which of the nodes ran out of it is chance.
        if len(full := [each for each in open_to_doubt if each.cause is Problem.FULL]) > 1:
            self._blame(full)
        elif open_to_doubt and not others_worked:
            self._doubted += open_to_doubt
            self._doubtful_trials += 1
            if len(self._doubted) >= _SEVERAL or self._doubtful_trials > 1:
                self._blame(self._doubted)

    def _may_be_the_targets(self, mishap: Mishap) -> bool:
        return not mishap.of_the_node and not (self.target.local and mishap.of_a_disk)

    def _blame_if_most(self) -> None:
        mishaps = [each for each in self.dropped.values() if self._may_be_the_targets(each)]
        self._blame(mishaps, self._worked.difference(each.node for each in mishaps), least=2)

    def _blame(self, mishaps: Sequence[Mishap], sound: Collection[str] = (), least: int = 1) -> None:
        """The target, if most of these nodes and the `sound` ones failed alike."""
        if self.failure or not mishaps:
            return
        causes: Counter[Cause] = Counter(each.cause for each in mishaps)
        cause, number = causes.most_common(1)[0]
        # One node alone cannot speak against a target where its card, its software or its own disk may be.
        ambiguous = cause is Ending.CRASHED or (cause is Ending.HUNG and self._on_device) or self.target.local
        if mishaps is self._doubted:
            self._doubted, self._doubtful_trials = [], 0
        if number < max(least, 1 + ambiguous) or 2 * number <= len(mishaps) + len(sound):
            return
        alike = [each for each in self.dropped.values() if each.cause is cause]
        answered = self._worked.union(node for node, each in self.dropped.items() if not each.of_the_node)
        self._failure_cause = cause
        self.failure = target_finding(alike, len(answered), self.target, self._stage)
        if self._worked and not sound and cause is not Problem.FULL:
            since = "it had worked in earlier trials, and then on no node that tried it"
            self.failure = replace(self.failure, evidence=(*self.failure.evidence, since))
        for each in alike:
            del self.dropped[each.node], self._strikes[each.node]
