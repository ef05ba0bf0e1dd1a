"""Follows the workers of one assignment, and decides how each has ended.

It has no clock: deadlines count its ticks. So a frozen or overloaded agent never takes its own
pause for a worker's hang.
"""

import math
import signal
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from seatrial_agent.launcher import Crew, Exit
from seatrial_analysis.cards.conditions import Conditions
from seatrial_analysis.outcomes import COMPUTING, MEAN_POWER_W, POSITION, PULSE_AGE_S, RAISED, Ending, Outcome
from seatrial_analysis.telemetry import DeviceSample, Frame
from seatrial_proto import iterations
from seatrial_workloads import protocol
from seatrial_workloads.deadlines import Deadlines
from seatrial_workloads.protocol import Spec

TICK_S = 1.0
# A cold import of torch from a network file system, on every node at once, takes minutes.
IMPORT_TIMEOUT_S = 900.0
_SLOWEST_PACE = 20
# A shutdown signals workers and agent alike, and a victim may speak before its culprit is seen dead.
_SETTLING_TICKS = 2
SHUTDOWN_SIGNALS = (signal.SIGKILL, signal.SIGTERM, signal.SIGHUP)
KILLED_BY = "was killed by signal"
_MAX_MESSAGE_CHARS = 2000
_LONGEST_HOLD_FOR_OTHERS_S = 900.0


@dataclass(slots=True)
class _Rank:
    spec: Spec
    deadlines: Deadlines
    imported: bool = False  # in a job over many nodes
    loaded: bool = False
    stepped: bool = False
    step_seconds: float | None = None
    iterations: int = 0
    silent_s: float = 0.0
    exited: bool = False
    last_words: dict[str, str] = field(default_factory=dict)  # the details of its failure
    outcome: Outcome | None = None
    settling_ticks: int = 0
    conditions: Conditions = field(default_factory=Conditions)
    last_sample: DeviceSample | None = None
    own_processes: int = 1
    pulse: protocol.Pulse | None = None
    pulse_age_s: float = 0.0
    # When measuring began and when it was last read: the time, and the energy counter.
    first_energy: tuple[float, float] | None = None
    last_energy: tuple[float, float] | None = None

    def figures(self) -> dict[str, float]:
        figures: dict[str, float] = {}
        if pulse := self.pulse:
            figures = {
                POSITION: pulse.position,
                COMPUTING: float(pulse.computing),
                PULSE_AGE_S: self.pulse_age_s,
            }
        if self.first_energy and self.last_energy:
            seconds, joules = (
                last - first for first, last in zip(self.first_energy, self.last_energy, strict=True)
            )
            if seconds > 0 and joules > 0:
                figures[MEAN_POWER_W] = joules / seconds
        return figures

    @property
    def failed(self) -> bool:
        return self.outcome is not None and self.outcome.ending is not Ending.FINISHED


@dataclass(slots=True)
class News:
    """What has happened since the last report."""

    iterations: bytearray = field(default_factory=bytearray)
    ready: protocol.Hosting | None = None  # with port 0 from all but rank 0's node
    warm: dict[int, float] | None = None
    began_at: float | None = None  # time.time()
    outcomes: list[Outcome] = field(default_factory=list)


class Supervisor:
    def __init__(self, specs: Sequence[Spec], idle: Frame, *, together: bool) -> None:
        """`idle` is the node before the workers start. Ranks that work `together` also fail together."""
        # Loaded on first use: an idle agent has no need of its weight.
        from seatrial_workloads.catalogue import WORKLOADS

        self.news = News()
        self.crew: Crew | None = None
        self._ranks = {s.rank: _Rank(s, WORKLOADS[s.workload].deadlines(s.settings)) for s in specs}
        self._together = together
        self._hosting = None if 0 in self._ranks else protocol.Hosting(0, "")
        self._announced_ready = self._announced_warm = self._met = False
        self._measuring_s: float | None = None
        self._released_s: float | None = None
        self._abort_in_ticks: int | None = None
        self._hold, self._held_s = False, 0.0
        samples = {sample.uuid: sample for sample in idle.devices}
        for rank in self._ranks.values():
            rank.last_sample = samples.get(rank.spec.device_uuid)
            rank.own_processes += (rank.last_sample and rank.last_sample.process_count) or 0

    @property
    def done(self) -> bool:
        ranks = self._ranks.values()
        if any(rank.outcome is None or rank.settling_ticks for rank in ranks):
            return False
        return all(rank.exited or rank.failed for rank in ranks) or (self._released_s or 0) > 10 * TICK_S

    @property
    def waiting_for_go(self) -> bool:
        return self._announced_warm and self._measuring_s is None

    @property
    def waiting_to_meet(self) -> bool:
        return self._announced_ready and not self._met

    def meet(self, host: str, port: int) -> None:
        if self.crew and self.waiting_to_meet:
            self._met = True
            for number in self._ranks:
                self.crew.send(number, protocol.Meet(host, port))

    def go(self, steps_by_rank: Mapping[int, int]) -> None:
        assert self.crew
        self._measuring_s = 0.0
        for number, rank in self._ranks.items():
            if rank.outcome is None:
                self.crew.send(number, protocol.Go(max(1, steps_by_rank[number])))

    def hold(self, wanted: bool) -> None:
        """While it is, and up to a limit, workers that have finished are not released."""
        if wanted != self._hold:
            self._hold = wanted
            self._advance()

    def interrupt(self, ending: Ending, message: str, *, keep_failures: bool = False) -> None:
        """End every worker that has no settled outcome, through no fault of the hardware."""
        for rank in self._ranks.values():
            if rank.outcome and rank.settling_ticks and keep_failures:
                self._end(rank, rank.outcome.ending, rank.outcome.message)
            elif rank.outcome is None or rank.settling_ticks:
                self._end(rank, ending, message)
            rank.exited = True

    def on_event(self, number: int, event: protocol.Event) -> None:
        rank = self._ranks[number]
        if rank.failed or self._released_s is not None or rank.exited:
            return
        if isinstance(event, protocol.Pulse):
            rank.pulse, rank.pulse_age_s = event, 0.0
            return
        rank.silent_s = 0.0
        match event:
            case protocol.Iteration(value, seconds, ended_at_s, compute_seconds):
                self.news.iterations += iterations.pack(
                    number, rank.iterations, value, seconds, compute_seconds, ended_at_s
                )
                rank.iterations += 1
            case protocol.Alive():
                rank.stepped = True
            case protocol.Imported():
                rank.imported = True
                self._advance()
            case protocol.Hosting():
                self._hosting = event
                self._advance()
            case protocol.Loaded():
                rank.loaded = True
            case protocol.Warm(step_seconds):
                rank.stepped, rank.step_seconds = True, step_seconds
                self._advance()
            case protocol.Finished(details, figures):
                figures = {
                    name: value for name, value in figures.items() if math.isfinite(value)
                } | rank.figures()
                rank.outcome = Outcome(number, Ending.FINISHED, "", "", details, figures, rank.conditions)
                self.news.outcomes.append(rank.outcome)
                self._advance()
            case protocol.Failed(ending, message, details):
                rank.last_words = details | {RAISED: "true"}
                joining = rank.imported and not rank.loaded and message.startswith("cannot reach")
                self._fail(rank, Ending.UNREACHABLE if joining else Ending(ending), message)

    def on_exit(self, number: int, exit: Exit) -> None:
        rank = self._ranks[number]
        if not (rank.failed or rank.exited or self._released_s is not None):
            self._fail(rank, *_explain_exit(exit, rank), signalled=-exit.status in SHUTDOWN_SIGNALS)
        rank.exited = True

    def on_frame(self, frame: Frame) -> None:
        samples = {sample.uuid: sample for sample in frame.devices}
        for rank in self._ranks.values():
            if sample := samples.get(rank.spec.device_uuid):
                if self._measuring_s is not None and rank.outcome is None:
                    previous = rank.last_sample or sample
                    rank.conditions = rank.conditions.add(sample, previous, rank.own_processes)
                    if sample.energy_j is not None:
                        rank.last_energy = frame.monotonic_s, sample.energy_j
                        rank.first_energy = rank.first_energy or rank.last_energy
                rank.last_sample = sample

    def tick(self) -> None:
        if self._released_s is not None:
            self._released_s += TICK_S
        if self._measuring_s is not None:
            self._measuring_s += TICK_S
        self._held_s += TICK_S * all(rank.outcome for rank in self._ranks.values())
        all_loaded = all(rank.loaded for rank in self._ranks.values())
        for rank in self._ranks.values():
            rank.pulse_age_s += TICK_S * (rank.outcome is None)
            if rank.settling_ticks == 1 and rank.outcome:
                self._end(rank, rank.outcome.ending, rank.outcome.message)
            elif rank.settling_ticks:
                rank.settling_ticks -= 1
            elif self._should_be_heard(rank, all_loaded):
                rank.silent_s += TICK_S
                self._check_deadlines(rank)
        if self._abort_in_ticks is not None:
            self._abort_in_ticks -= 1
            if self._abort_in_ticks <= 0:
                for rank in self._ranks.values():
                    if rank.outcome is None:
                        self._end(rank, Ending.PEER_FAILED, "another rank failed")
        self._advance()

    def _should_be_heard(self, rank: _Rank, all_loaded: bool) -> bool:
        awaits_meeting = rank.imported and not self._met and (rank.spec.rank > 0 or self._hosting is not None)
        if rank.failed or self._released_s is not None or awaits_meeting:
            return False
        # It waits for the others: to finish, or to join.
        return not (self._together and (rank.outcome or (rank.loaded and not all_loaded)))

    def _check_deadlines(self, rank: _Rank) -> None:
        settings, timeout_s = rank.spec.settings, rank.spec.stall_timeout_s
        planned_s, deadlines = settings["iteration_seconds"], rank.deadlines
        if rank.imported and not rank.loaded:
            if rank.silent_s > timeout_s:
                self._fail(rank, Ending.UNREACHABLE, f"the ranks did not join up within {timeout_s:.0f} s")
        elif not rank.loaded:
            if rank.silent_s > IMPORT_TIMEOUT_S:
                self._fail(rank, Ending.SETUP, f"importing its libraries took over {IMPORT_TIMEOUT_S:.0f} s")
        elif not rank.stepped or (deadlines.starts_until_warm and rank.step_seconds is None):
            if rank.silent_s > deadlines.start_allowance * timeout_s:
                self._fail(rank, Ending.HUNG, f"no {deadlines.first_work} within {rank.silent_s:.0f} s")
        elif rank.silent_s > timeout_s + 4 * planned_s:
            self._fail(rank, Ending.HUNG, f"no progress for {rank.silent_s:.0f} s {_moment(rank)}")
        # A survey follows the iterations, and takes as long as it shows signs of life.
        elif (
            rank.outcome is None
            and deadlines.paced
            and self._measuring_s is not None
            and rank.iterations < settings["iterations"]
        ):
            total_s = settings["iterations"] * max(planned_s, rank.step_seconds or 0)
            if self._measuring_s > timeout_s + deadlines.settling_s + _SLOWEST_PACE * total_s:
                message = f"only {rank.iterations} of {settings['iterations']} iterations"
                self._fail(
                    rank, Ending.HUNG, f"{message} in {self._measuring_s:.0f} s, of {total_s:.0f} planned"
                )

    def _fail(self, rank: _Rank, ending: Ending, message: str, *, signalled: bool = False) -> None:
        if not (self._together or signalled):
            self._end(rank, ending, message)
            self._advance()
            return
        if self._together:
            causes = [r.outcome.ending for r in self._ranks.values() if r.failed and r.outcome]
            # Hangs come to light together, so none of them is the first.
            if any(cause not in (Ending.PEER_FAILED, ending) for cause in causes):
                ending = Ending.PEER_FAILED
            if self._abort_in_ticks is None:
                self._abort_in_ticks = _SETTLING_TICKS + 1
        rank.outcome = Outcome(rank.spec.rank, ending, message)
        rank.settling_ticks = _SETTLING_TICKS

    def _end(self, rank: _Rank, ending: Ending, message: str) -> None:
        number = rank.spec.rank
        log = self.crew.log(number) if self.crew and ending is not Ending.STOPPED else ""
        rank.outcome = Outcome(
            number,
            ending,
            message[:_MAX_MESSAGE_CHARS],
            log,
            rank.last_words,
            rank.figures(),
            rank.conditions,
        )
        rank.settling_ticks = 0
        self.news.outcomes.append(rank.outcome)
        if self.crew:
            self.crew.kill(number)

    def _advance(self) -> None:
        if self.crew is None:
            return
        ranks = self._ranks.values()
        if all(rank.outcome for rank in ranks):
            # Until now the finished cards have held their load, so that the slower ones stayed as hot.
            held = self._hold and self._held_s < _LONGEST_HOLD_FOR_OTHERS_S
            if self._released_s is None and not held and not any(rank.settling_ticks for rank in ranks):
                self._released_s = 0.0
                for number in self._ranks:
                    self.crew.send(number, protocol.Release())
        elif not self._announced_ready and self._hosting and all(rank.imported for rank in ranks):
            self._announced_ready, self.news.ready = True, self._hosting
        elif not self._announced_warm and all(rank.outcome or rank.step_seconds for rank in ranks):
            self._announced_warm = True
            self.news.warm = {n: r.step_seconds for n, r in self._ranks.items() if r.step_seconds}


def _moment(rank: _Rank) -> str:
    if rank.outcome:
        return "while holding its load"
    if rank.iterations:
        return f"after iteration {rank.iterations}"
    return rank.deadlines.before_warm if rank.step_seconds is None else rank.deadlines.after_warm


def _explain_exit(exit: Exit, rank: _Rank) -> tuple[Ending, str]:
    if exit.host_out_of_memory:
        return Ending.SETUP, "the kernel killed the worker: the host is out of memory"
    if exit.status >= 0:
        how = f"exited with status {exit.status}"
    else:
        how = f"{KILLED_BY} {-exit.status} ({signal.strsignal(-exit.status)})"
    # A library that will not load may abort or crash the process. It has not yet touched the card.
    if not rank.loaded and -exit.status not in SHUTDOWN_SIGNALS:
        return Ending.SETUP, f"the worker {how} while importing its libraries"
    return Ending.CRASHED, f"the worker {how} {_moment(rank) if rank.stepped else 'while starting'}"
