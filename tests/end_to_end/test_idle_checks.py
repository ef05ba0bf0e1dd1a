"""Idle checks, with a real collector, agent and worker processes over a pretend card."""

from tests.fake_node import FakeNode, open_findings
from tests.rig import is_alive, plan_text, wait_ended, wait_for, workers_of

OFTEN = ("--idle-check-hours", 0.0001, "--idle-minutes", 0, "--telemetry-seconds", 0.2, "--clear-seconds", 1)
OTHER_PID = 4_000_000  # of another namespace: it has no name here


class Card:
    """Does for a worker what the driver would: lists it, and lets it compute."""

    def __init__(self, rig, *options):
        rig.collector(*options)
        self.client, self._folder, self._met = rig.client(), rig.folder / "card", set()
        self._folder.mkdir()
        self.node = FakeNode(rig, "n1", 1).start(environment={"PRETEND_CARD": str(self._folder)})
        self.node.wait_watched(self.client)

    def accept(self):
        run = self.client.start_run(plan_text("matmul"))
        self.serve(1.0)
        assert wait_ended(self.client, run.id).judgement.verdict == "pass"

    def next_worker(self):
        (worker,) = wait_for(lambda: set(workers_of(self.node.agent)) - self._met, "a worker")
        self._met.add(worker)
        return worker

    def list(self, *pids):
        self.node.nvml.update(0, compute_processes=dict.fromkeys(pids, 1 << 20))

    def serve(self, speed, *, listed=True):
        worker = self.next_worker()
        self.list(*[worker.pid] * listed)
        (self._folder / str(worker.pid)).write_text(str(speed))
        wait_for(lambda: not is_alive(worker), "the worker to end")
        self.list()

    def results(self):
        return [event.text for event in self.client.node("n1").events if "idle check of" in event.text]


def test_a_card_slower_than_at_acceptance_is_warned_of_once_confirmed_and_clears_by_passing(rig):
    card = Card(rig, *OFTEN)
    card.accept()

    for speed in (0.8, 0.97, 0.8):
        card.serve(speed)
    wait_for(lambda: len(card.results()) == 3, "the results")
    assert card.client.alerts(history=True).alerts == ()

    card.serve(0.8)
    (alert,) = wait_for(lambda: card.client.alerts().alerts, "the finding")
    assert (alert.finding.subject, alert.finding.kind) == ("n1/gpu0", "slow")
    assert "20.0% below its own result in run 1" in alert.finding.reason

    card.serve(1.0)
    wait_for(lambda: not open_findings(card.client), "it to clear")


def test_it_gives_way_to_any_process_and_to_a_run_and_signals_only_its_own(rig):
    card = Card(rig, *OFTEN)
    card.accept()
    log = card.node.agent.log

    worker = card.next_worker()
    card.list(worker.pid, OTHER_PID)
    wait_for(lambda: not is_alive(worker), "it to give way")
    assert f"process {OTHER_PID} is on the card" in log.read_text()

    card.list()
    card.serve(1.0, listed=False)
    assert "does not show this agent the card's processes" in log.read_text()

    for _ in range(2):
        card.next_worker().kill()

    worker = card.next_worker()
    card.accept()
    assert not is_alive(worker)
    assert card.results() == []
