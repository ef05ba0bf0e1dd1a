from functools import cache

import pytest

from seatrial_analysis import readings
from seatrial_analysis.findings import Kind
from seatrial_analysis.links.bus_bandwidth import ALL_REDUCE, busbw_gb_s
from seatrial_analysis.outcomes import Ending
from seatrial_analysis.telemetry import CLOCK_SETTINGS, POWER_CAP, ClockEvent
from seatrial_simulator.cards import make_card
from seatrial_simulator.faults import parse_fault
from seatrial_workloads import protocol
from tests.simulator.bench import run

PAIR = ((0, 1),)
COMPUTING = {"matmul", "soak", "train", "scaling"}


@cache
def run_on_first_nodes(workload, *faults):
    return run(workload, *faults, jobs=PAIR if workload in ("links", "scaling") else ((0,),))


@pytest.mark.parametrize(
    ("kind", "slowed"),
    [
        *((kind, COMPUTING) for kind in ("slow", "thermal", "power", "clocks")),
        *((kind, COMPUTING | {"memory"}) for kind in ("ecc", "busy")),
        ("pcie", {"host-copy"}),
        ("decay", {"soak"}),
        ("nvlink", {"collectives", "links", "train", "scaling"}),
        ("link", {"links", "scaling"}),
        ("memory", set()),
    ],
)
def test_a_fault_slows_only_the_workloads_that_use_its_part(kind, slowed):
    shares = {
        name: run_on_first_nodes(name, f"{kind}:sim0000/gpu0").value() / run_on_first_nodes(name).value()
        for name in COMPUTING | {"memory", "host-copy", "collectives", "links"}
    }

    assert {name for name, share in shares.items() if share < 0.95} == slowed
    assert {name for name, share in shares.items() if share == 1} == shares.keys() - slowed


def test_a_slow_link_makes_a_model_wait_but_not_compute_longer():
    sound, slow = run_on_first_nodes("scaling"), run_on_first_nodes("scaling", "link:sim0000/gpu0")

    def compute_s_per_sample(heard):
        first = heard.said(protocol.Iteration)[0]
        return first.compute_seconds / (first.value * first.seconds)

    assert slow.value() < 0.9 * sound.value()
    assert compute_s_per_sample(slow) == pytest.approx(compute_s_per_sample(sound))


def test_a_seed_keeps_its_cards():
    card = make_card("sim0004", 0, [], seed=0)

    assert (card.device.uuid, card.device.serial) == (
        "GPU-e2be2aa2-2a05-58e2-8c0c-872d383b5fdc",
        "SIM7352597468",
    )
    assert (card.speed, card.warmth_c) == pytest.approx((1.0118902, 6.1826138))


def test_a_replaced_card_is_another_in_the_same_slot():
    faults = parse_fault("replaced:sim0000/gpu1", ["sim0000"], 2)
    old, new, beside = (make_card("sim0000", i, f, 0).device for i, f in ((1, []), (1, faults), (0, faults)))

    assert (new.uuid != old.uuid, new.serial != old.serial, new.pci == old.pci) == (True, True, True)
    assert beside == make_card("sim0000", 0, [], 0).device


@pytest.mark.parametrize(
    ("workload", "kind", "defect"),
    [
        ("matmul", "corrupt", Kind.CORRUPT),
        ("soak", "corrupt", Kind.CORRUPT),
        ("memory", "memory", Kind.MEMORY),
    ],
)
def test_a_worker_catches_its_own_wrong_result(workload, kind, defect):
    heard = run(workload, f"{kind}:sim0000/gpu1")

    failure = heard.last_word(1)
    assert (failure.ending, failure.details) == (Ending.DEVICE_ERROR, {readings.DEFECT: defect})
    assert "simulated" in failure.message
    assert isinstance(heard.last_word(0), protocol.Finished)


def test_steadily_wrong_cards_finish_with_answers_of_their_own():
    heard = run("matmul", "corrupt:sim0000/gpu2=steady", "corrupt:sim0000/gpu3=steady", gpus=4)

    details = [heard.last_word(rank).details for rank in range(4)]
    assert len({each[readings.ANSWER_BASIS] for each in details}) == 1
    assert details[0][readings.ANSWER] == details[1][readings.ANSWER]
    assert len({each[readings.ANSWER] for each in details}) == 3


def test_the_memory_test_tells_its_coverage():
    figures = run_on_first_nodes("memory").last_word().figures

    assert 0.9 < figures[readings.TESTED_BYTES] / figures[readings.FREE_BYTES] < 1


def test_a_cards_slow_links_show_in_its_row_its_column_and_the_sweep():
    heard = run("collectives", "nvlink:sim0000/gpu2", gpus=4)

    figures = [heard.last_word(rank).figures for rank in range(4)]
    pairs = [(a, b) for a in range(4) for b in range(4) if a != b]
    assert [(a, b) for a, b in pairs if figures[a][readings.copy_gb_s(b)] < 200] == [
        p for p in pairs if 2 in p
    ]
    seconds = figures[0][readings.sweep_seconds(ALL_REDUCE, 2**30)]
    assert busbw_gb_s(ALL_REDUCE, 2**30, seconds, 4) == pytest.approx(heard.value(), rel=0.02)


@pytest.mark.parametrize(
    ("fault", "slow_ranks"),
    [("link:sim0001/gpu1", [1, 3]), ("link:sim0001", [0, 1, 2, 3]), ("nvlink:sim0001", [])],
)
def test_a_slow_rail_shows_at_both_its_ends(fault, slow_ranks):
    heard = run("links", fault, jobs=PAIR)

    assert [r for r in range(4) if heard.last_word(r).figures[readings.RAIL_GB_S] < 25] == slow_ranks


def test_pairs_that_cross_an_uplink_at_once_share_it():
    sound = run_on_first_nodes("links").value()

    def shares(*jobs, faults=("link:leaf00",)):
        heard = run("links", *faults, jobs=(*jobs, (7, 8)), nodes_per_switch=4)
        return [round(each.value() / sound, 1) for each in heard[:-1]]

    assert shares((0, 4), (1, 5), (2, 6), (3, 9), faults=()) == [1, 1, 1, 1]
    assert shares((0, 4), (1, 5), (2, 6), (3, 9)) == [0.5, 0.5, 0.5, 0.5]
    assert shares((0, 4), (1, 5), (2, 3)) == [1, 1, 1]


@pytest.mark.parametrize("fault", ["link:sim0001=1", "link:sim0000/gpu1=1", "link:leaf01=1"])
@pytest.mark.parametrize("workload", ["links", "scaling"])
def test_across_a_dead_link_all_ranks_wait_alike(workload, fault):
    heard = run(workload, fault, jobs=PAIR, nodes_per_switch=1)

    assert {event for rank in range(4) for event in heard.events[rank][-20:]} == {protocol.Pulse(1, False)}
    assert not heard.values()


def test_a_dead_link_spares_jobs_that_do_not_cross_it():
    assert run("scaling", "link:sim0000=1").value() == run("scaling").value()
    assert run("links", "link:leaf00=1", jobs=((0, 1), (2, 3)), nodes_per_switch=2)[0].values()


def test_each_pair_draws_its_own_noise_whoever_starts_first():
    def noise(jobs, seed=0):
        heard = run("links", jobs=jobs, seed=seed)
        return [[round(value / each.value(), 6) for value in each.values()] for each in heard]

    first, second = noise(((0, 1), (2, 3)))

    assert first != second
    assert noise(((2, 3), (0, 1))) == [second, first]
    assert noise(((0, 1), (2, 3)), seed=1)[0] != first


def symptoms(kind, workload):
    """How the card's last reading differs from what it reads when it is sound."""
    sound = run_on_first_nodes(workload).samples[0][-1]
    sample = run_on_first_nodes(workload, f"{kind}:sim0000/gpu0").samples[0][-1]
    signs = {
        "hot": sample.temperature_c > sound.temperature_c + 10,
        "thermal slowdown": sample.clock_events & ClockEvent.SOFTWARE_THERMAL,
        "low clock": sample.sm_clock_mhz < 0.9 * sound.sm_clock_mhz,
        "capped low": sample.clock_events & POWER_CAP and sample.power_w < 0.9 * sound.power_w,
        "set clock": sample.clock_events & CLOCK_SETTINGS,
        "narrow": sample.pcie_width < sound.pcie_width,
        "errors": sample.ecc_corrected,
        "shared": sample.process_count > sound.process_count,
    }
    return {name for name, shows in signs.items() if shows}


@pytest.mark.parametrize(
    ("kind", "workload", "expected"),
    [
        ("slow", "matmul", set()),
        ("thermal", "matmul", {"hot", "thermal slowdown", "low clock"}),
        ("power", "matmul", {"capped low", "low clock"}),
        ("clocks", "matmul", {"set clock", "low clock"}),
        ("pcie", "host-copy", {"narrow"}),
        ("ecc", "matmul", {"errors"}),
        ("busy", "matmul", {"shared"}),
        ("decay", "matmul", set()),
        ("decay", "soak", {"hot", "thermal slowdown", "low clock"}),
    ],
)
def test_telemetry_shows_each_fault_and_no_other(kind, workload, expected):
    assert symptoms(kind, workload) == expected
