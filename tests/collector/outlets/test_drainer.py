"""Against a real Slurm."""

import asyncio

import pytest

from seatrial_collector.outlets.drain_plan import DrainLimit
from seatrial_collector.outlets.drainer import Drainer, Pace
from seatrial_collector.outlets.scontrol import Scontrol
from tests.collector.outlets.services import AS_LOCALHOST, Slurm
from tests.collector.outlets.stand_ins import Findings, Notebook, alert, figures_of, fleet_of, running, until

NODES = {"n1": "n1", "n2": "n2", "n3": "rack7-3.example.com"}


@pytest.fixture(scope="module")
def cluster():
    with Slurm(NODES) as slurm:
        yield slurm


@pytest.fixture
def slurm(cluster, monkeypatch):
    monkeypatch.setenv("SLURM_CONF", cluster.environment["SLURM_CONF"])
    yield cluster
    for name in NODES:
        cluster.run("scontrol", "update", f"NodeName={name}", "State=RESUME", check=False)


class Site:
    def __init__(self, *alerts, limit="100%"):
        self.findings, self.notebook, self.limit = Findings(*alerts), Notebook(), DrainLimit.parse(limit)
        self.fleet = fleet_of("n1", "n2", "rack7-3", "stranger")

    def drainer(self, scontrol=None):
        pace = Pace(look_s=0.01, retry_s=0.01)
        return Drainer(
            scontrol or Scontrol.find(), self.limit, self.findings, self.notebook, self.fleet, pace
        )

    def step(self, scontrol=None):
        """Each is a new drainer's, as after a restart."""
        asyncio.run((drainer := self.drainer(scontrol)).reconcile())
        return figures_of(drainer)


def test_a_node_is_drained_under_its_slurm_name_with_the_reason_and_resumed(slurm):
    site = Site(alert(7, "rack7-3", reason='2 "errors"\nState=DOWN $(date) é [a@b]'))

    assert site.step()["seatrial_slurm_drained_nodes"] == 1
    assert slurm.drained() == ["n3"] and "DOWN" not in slurm.state("n3")
    assert slurm.reason("n3") == "seatrial: gpu0 ecc: 2 errors State=DOWN $(date) [a@b] (finding 7)"
    site.step()
    assert slurm.drained() == ["n3"]

    site.findings.clear(7)
    assert site.step()["seatrial_slurm_drained_nodes"] == 0
    assert (slurm.drained(), slurm.reason("n3"), site.notebook.entries) == ([], "none", {})
    job = ("srun", "--nodelist=n3", "printenv", "SLURMD_NODENAME")
    assert slurm.run(*AS_LOCALHOST, *job, timeout=60) == "n3"


def test_an_administrators_drain_is_neither_overwritten_nor_resumed(slurm):
    slurm.update("n1", "State=DRAIN", "Reason=new cables")
    site = Site(alert(1, "n1"))

    site.step()
    site.findings.clear(1)
    site.step()

    assert (slurm.drained(), slurm.reason("n1")) == (["n1"], "new cables")


@pytest.mark.parametrize(
    "change",
    [
        lambda reason: ("State=DRAIN", "Reason=RMA 4711"),
        lambda reason: (f"Reason={reason}\nand keep it so",),
        lambda reason: ("State=DOWN", f"Reason={reason}"),
    ],
    ids=["reason", "second line", "state"],
)
def test_a_node_that_an_administrator_has_changed_stays_out(slurm, change):
    site = Site(alert(1, "n1"))
    site.step()
    slurm.update("n1", *change(slurm.reason("n1")))
    before = slurm.run("scontrol", "show", "node", "n1").partition("Reason=")[2]

    site.findings.clear(1)
    site.step()

    assert {"DRAIN", "DOWN"} & set(slurm.state("n1"))
    assert slurm.run("scontrol", "show", "node", "n1").partition("Reason=")[2] == before


def test_a_change_between_the_look_and_the_update_is_respected(slurm):
    class Overtaken(Scontrol):
        async def nodes(self):
            nodes = await super().nodes()
            for name in ("n1", "n2"):
                slurm.update(name, "State=DRAIN", "Reason=mine")
            return nodes

    site = Site(alert(1, "n1"))
    site.step()
    site.findings.clear(1)
    site.findings.open(alert(2, "n2"))

    site.step(Overtaken.find())
    site.step()

    assert (slurm.reason("n1"), slurm.reason("n2"), site.notebook.entries) == ("mine", "mine", {})


def test_the_limit_holds_a_drain_back_until_there_is_room(slurm, caplog):
    site = Site(alert(1, "n2"), alert(2, "n1"), alert(3, "stranger"), limit="1")

    figures = site.step()

    assert slurm.drained() == ["n2"]
    assert figures["seatrial_slurm_held_back_nodes"] == figures["seatrial_slurm_unmatched_nodes"] == 1
    assert (
        "--slurm-drain-limit of 1 node is reached, which leaves 1 faulty node in service: n1" in caplog.text
    )
    assert "cannot drain stranger" in caplog.text
    site.findings.clear(1)
    assert site.step()["seatrial_slurm_held_back_nodes"] == 0
    assert slurm.drained() == ["n1"]


def test_a_crash_just_after_the_drain_does_not_orphan_the_node(slurm):
    class Crashing(Scontrol):
        async def drain(self, name, reason):
            await super().drain(name, reason)
            raise MemoryError

    site = Site(alert(1, "n1"))
    with pytest.raises(MemoryError):
        site.step(Crashing.find())
    assert slurm.drained() == ["n1"]

    site.findings.clear(1)
    site.step()

    assert slurm.drained() == []


def test_it_waits_out_a_controller_that_is_down(slurm, caplog):
    site = Site(alert(1, "n1"))
    site.step()
    slurm.stop_controller()
    site.findings.clear(1)
    site.findings.open(alert(2, "n2"))

    async def scenario():
        async with running(site.drainer()) as drainer:
            try:
                await until(lambda: figures_of(drainer).get("seatrial_slurm_up") == 0)
            finally:
                slurm.start_controller()
            await until(lambda: figures_of(drainer)["seatrial_slurm_up"])

    asyncio.run(scenario())
    assert slurm.drained() == ["n2"]
    assert "Unable to contact slurm controller" in caplog.text
