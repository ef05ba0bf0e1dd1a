import signal

from seatrial_analysis.results import Cluster, Switch
from tests.mixed_faults import Mix
from tests.rig import fault_options, kill, named, wait_for


def test_each_fault_is_named_once_and_nothing_else_is(rig):
    injected = fault_options(
        "slow:sim0003/gpu2=0.15", "crash:sim0001/gpu0", "hang:sim0005/gpu7", "offline:sim0006"
    )

    result = rig.json("simulate", "--nodes", 8, "--plan", "quick", *injected)

    assert result["simulated"] and "simulated" in result["summary"]
    assert named(result) == {
        "sim0001/gpu0": ("faulty", "crash"),
        "sim0005/gpu7": ("faulty", "hang"),
        "sim0003/gpu2": ("warning", "slow"),
        "sim0006": ("untested", "offline"),
    }
    assert all(finding["uuid"] and finding["serial"] and finding["pci"] for finding in result["findings"][:3])
    assert rig.json("nodes")["nodes"] == []


def test_sigma_is_blind_to_a_slow_node_that_robust_finds_in_the_same_evidence(rig):
    result = rig.json("simulate", "--nodes", 8, "--plan", "quick", *fault_options("slow:sim0002=0.5"))

    assert set(named(result)) == {f"sim0002/gpu{index}" for index in range(8)}
    by_sigma = rig.json("show", "--rule", "sigma")
    assert all(finding["kind"] == "below_floor" for finding in by_sigma["findings"])
    assert rig.json("show", "--rule", "robust") == result


def test_a_healthy_fleet_passes_and_a_seed_repeats(rig):
    first, again, other = (
        rig.json("simulate", "--nodes", 2, "--plan", "quick", "--seed", s) for s in (1, 1, 2)
    )

    assert {each["verdict"] for each in (first, again, other)} == {"pass"}
    assert first["stages"][:2] == again["stages"][:2] != other["stages"][:2]


def test_without_a_plan_it_stays_up_for_other_commands(rig):
    fleet = rig.fleet("--nodes", 3, "--gpus", 2, "--speed", 100, *fault_options("slow:sim0001/gpu1"))

    assert set(named(rig.json("run", "--cluster", "sim"))) == {"sim0001/gpu1"}
    assert "another simulation" in rig.refused("simulate", "--nodes", 1)
    fleet.send_signal(signal.SIGTERM)
    assert fleet.wait(60) == 0


def test_heat_and_xids_are_named_once_each_and_an_applications_xid_accuses_nothing(rig):
    faults = ("thermal:sim0001/gpu2", "xid:sim0002/gpu0=79", "xid:sim0003/gpu1=13")

    result = rig.json("simulate", "--nodes", 4, "--plan", "quick", *fault_options(*faults))

    assert named(result) == {"sim0001/gpu2": ("faulty", "thermal"), "sim0002/gpu0": ("faulty", "xid")}
    assert rig.json("findings", "--history")["findings"] == []


def test_switches_are_declared_while_it_is_up_and_an_earlier_declaration_returns(rig):
    rig.collector()
    client, earlier = rig.client(), Cluster("sim", gpus_per_node=1)
    client.put_cluster(earlier)
    fleet = rig.fleet("--nodes", 3, "--gpus", 1, "--nodes-per-switch", 2)

    (declared,) = client.clusters()
    assert declared.switches == (Switch("leaf00", ("sim0000", "sim0001")), Switch("leaf01", ("sim0002",)))
    fleet.send_signal(signal.SIGTERM)
    assert fleet.wait(60) == 0
    assert client.clusters() == [earlier]


def test_the_switches_of_a_killed_simulation_do_not_outlast_the_next(rig):
    rig.collector()
    client = rig.client()
    killed = rig.fleet("--nodes", 2, "--gpus", 1, "--nodes-per-switch", 1)
    kill(killed)
    wait_for(lambda: not any(node.online for node in client.nodes()), "the nodes to leave")

    rig.fleet("--nodes", 2, "--gpus", 1)

    assert client.clusters() == [Cluster("sim", ("sim0000", "sim0001"))]


def test_acceptance_names_each_of_many_faults_once_with_its_cause_and_nobody_else(rig):
    mix = Mix(nodes=32, gpus=4, seed=0)

    result = rig.json(*mix.command(rig, soak_minutes=1))

    assert mix.mistakes(result["findings"]) == ([], [])
