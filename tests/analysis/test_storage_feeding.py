import math
from dataclasses import dataclass, field, replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from seatrial_analysis.findings import Action, Kind, State
from seatrial_analysis.hostlists import fold
from seatrial_analysis.inventory import Device, DeviceKind
from seatrial_analysis.outcomes import Ending, Outcome
from seatrial_analysis.stats.outliers import Rule
from seatrial_analysis.storage import readings
from seatrial_analysis.storage.evidence import TRAIN, Client, StorageSetup, Target, Tried
from seatrial_analysis.storage.feeding.judge import judge_feeding
from seatrial_analysis.storage.wording import answers, cache_verdict
from tests.analysis.stores import with_outcome

REMOTE, LOCAL = Target("remote", "/mnt/remote", storage_nodes=2), Target("local", "/scratch", local=True)
BUCKET = Target("remote", "s3://bucket/prefix")
RATE = 1000.0
UNTESTED_SETUP = [(State.UNTESTED, Kind.CONFIGURATION)]


def setup_of(nodes=4, each=8, *, target=REMOTE, modes=("buffered", "mmap"), more=None, **options):
    ranks = {f"n{index}": each for index in range(nodes)}
    chosen = {"modes": list(modes), **(more or {})}
    return StorageSetup(TRAIN, [target], ranks, "H100", DeviceKind.GPU, chosen, **options)


@dataclass
class Site:
    """A target that saturates, under hosts with limits of their own. Limits are in fed GPUs."""

    capacity: float = math.inf
    mmap_capacity: float = math.inf
    decoding: float = 40  # of one node
    slow: dict = field(default_factory=dict)  # by node and rank
    links: dict = field(default_factory=dict)  # by node
    dips: set = field(default_factory=set)  # counts whose first trial is slow
    cached: tuple = ()
    noise: float = 0.002
    per_device: bool = False
    generator: np.random.Generator = field(default_factory=lambda: np.random.default_rng(1))

    def run(self, trial):
        gpus, remote = sum(trial.ranks), trial.target == "remote"
        limit = min(self.capacity, self.mmap_capacity if trial.mode == "mmap" else math.inf)
        stored = limit / gpus if remote else 1
        if remote and gpus in self.dips and not trial.confirms:
            stored = min(stored, 0.8)
        clients = []
        for node, ranks in zip(trial.nodes, trial.ranks, strict=True):
            linked = self.links.get(node, math.inf) / ranks if remote else 1
            for rank, plays in enumerate([1] * ranks if self.per_device else [ranks]):
                speed = self.slow.get((node, rank), 1)
                got = min(speed, stored, linked, self.decoding / ranks)
                decoding = got * ranks / self.decoding
                figures = {
                    readings.UTILIZATION: got / speed,
                    readings.WAITING_SHARE: 1 - got / speed,
                    readings.READING_SHARE: max(0.05, 1 - decoding) if got < speed else 0.05,
                    readings.GB_S: got * plays / 10,
                }
                details = {readings.CACHED: "it is a tmpfs"} if trial.target in self.cached else {}
                values = RATE * got * plays * self.generator.normal(1, self.noise, 8)
                device = Device(f"{node}-{rank}", DeviceKind.GPU, "H100", f"gpu{rank}")
                outcome = Outcome(0, Ending.FINISHED, details=details, figures=figures)
                clients.append(Client(node, device, plays, 1, outcome, np.float32(values), np.ones(8, "f4")))
        return Tried(trial, clients)


def judge(setup, tried):
    return judge_feeding(setup, setup.targets[0], tried, "feed", Rule.ROBUST)


def search(setup, site, spoil=lambda tried: tried, earlier=()):
    tried = list(earlier)
    while (judgement := judge(setup, tried)).trials:
        assert len(tried) < 100
        tried.append(spoil(site.run(judgement.trials[0])))
    return judgement, tried


def kinds(judgement):
    return [(finding.state, finding.kind) for finding in judgement.remarks.findings]


def notes(judgement):
    return " ".join(note.text for note in judgement.remarks.notes)


def test_the_first_trials_double_and_fill_nodes_in_order():
    trials = judge(setup_of(3, 4, reference=LOCAL), []).trials
    expected = [("buffered", ranks) for ranks in ((1,), (2,), (4,), (4, 4), (4, 4, 4))]
    expected += [("mmap", ranks) for ranks in ((4,), (4, 4), (4, 4, 4))]
    assert [(t.target, t.mode, t.ranks) for t in trials] == [
        (target, *each) for each in expected for target in ("remote", "local")
    ]
    assert trials[6].nodes == ("n0", "n1")


def test_a_healthy_target_runs_just_the_trials_that_were_foreseen():
    setup = setup_of(reference=LOCAL, more={"emulated_step_seconds": 0.1})
    judgement, tried = search(setup, Site(cached=("local",)))
    result = judgement.result
    assert [each.trial for each in tried] == judge(setup, []).trials
    assert (result.knee.max_gpus, result.knee.at_least_gpus, kinds(judgement)) == (None, 32, [])
    assert [(r.mode, r.nodes, r.cache_needed, r.certain) for r in result.ratios] == [
        (mode, nodes, False, True) for mode in ("buffered", "mmap") for nodes in (1, 2, 4)
    ]
    assert result.emulated_step_s == 0.1
    for words in ("were emulated", "fine for a reference"):
        assert words in " ".join(result.facts)
    assert "No local cache is needed" in " ".join(answers(result))


@given(st.integers(1, 12), st.sampled_from([1, 4, 8]), st.floats(1, 100), st.booleans(), st.integers(1, 16))
def test_the_search_ends_soon_on_the_right_count(nodes, each, capacity, compared, dip):
    total = nodes * each
    setup = setup_of(nodes, each, modes=["buffered"], reference=LOCAL if compared else None)
    judgement, tried = search(setup, Site(capacity, dips={dip} - {1}, noise=0))
    knee, fed = judgement.result.knee, math.floor(capacity / 0.97)
    if total == 1 and not compared:
        assert kinds(judgement) == [(State.UNTESTED, Kind.TOO_FEW_NODES)]
    elif fed >= total:
        assert (knee.max_gpus, knee.at_least_gpus, kinds(judgement)) == (None, total, [])
    else:
        assert fed - 0.02 * fed <= knee.max_gpus <= fed
        assert (knee.confirmed, kinds(judgement)) == (True, [(State.WARNING, Kind.STARVED)])
    assert len(tried) <= (2 + compared) * 2 * total.bit_length()


def test_a_big_cluster_is_bisected_to_2_per_cent():
    judgement, tried = search(setup_of(64), Site(300))
    assert 0.98 * 309 <= judgement.result.knee.max_gpus <= 309
    assert len(tried) <= 20


def test_a_knee_warns_only_under_what_is_needed():
    (finding,) = search(setup_of(), Site(9))[0].remarks.findings
    assert (finding.subject, finding.action, finding.stage) == (
        "storage:remote",
        Action.EXPAND_STORAGE,
        "feed",
    )
    assert (finding.measured, finding.expected) == (9, 32)
    assert "takes 8 storage nodes" in finding.evidence[-1]
    assert kinds(search(setup_of(needed_gpus=9), Site(9))[0]) == []


def test_a_dip_is_repeated_once_and_cleared():
    judgement, tried = search(setup_of(), Site(dips={32}))
    assert [sum(each.trial.ranks) for each in tried if each.trial.confirms] == [32]
    assert (judgement.result.knee.at_least_gpus, kinds(judgement)) == (32, [])
    assert kinds(judge(setup_of(), tried[:-1])) == []


def test_mmap_alone_may_need_a_cache():
    result = search(setup_of(reference=LOCAL), Site(mmap_capacity=12))[0].result
    lacking = [point for point in result.ratios if point.cache_needed]
    assert [(point.mode, point.nodes, point.certain) for point in lacking] == [
        ("mmap", 2, True),
        ("mmap", 4, True),
    ]
    assert lacking[0].ratio.low < 0.75 < lacking[0].ratio.high
    assert "A local cache is needed, first at 2 nodes" in " ".join(answers(result))


def test_a_noisy_ratio_is_not_certain():
    result = search(setup_of(1, reference=LOCAL), Site(noise=0.2))[0].result
    assert not any(point.certain for point in result.ratios)


def test_a_bucket_has_one_mode():
    judgement, tried = search(setup_of(target=BUCKET, modes=["mmap", "buffered"], reference=LOCAL), Site())
    assert {each.trial.mode for each in tried} == {"buffered"}
    assert {(p.target, p.mode) for p in judgement.result.feeding} == {
        ("remote", "get"),
        ("local", "buffered"),
    }
    assert {point.mode for point in judgement.result.ratios} == {"get"}


def test_an_earlier_reference_is_reused_though_nodes_have_left():
    setup = setup_of(reference=LOCAL)
    earlier = [each for each in search(setup, Site())[1] if each.trial.target == "local"]
    fewer = replace(setup, ranks_by_node={"n1": 8, "n3": 8})
    judgement, tried = search(fewer, Site(), earlier=earlier)
    assert {each.trial.target for each in tried[len(earlier) :]} == {"remote"}
    assert judgement.result.knee.at_least_gpus == 16


def test_counts_that_do_not_fit_are_untested_unless_the_knee_is_below_them():
    setup = setup_of(gpus=[4, 8, 16, 64])
    assert kinds(search(setup, Site())[0]) == [(State.UNTESTED, Kind.TOO_FEW_NODES)]
    judgement, _ = search(setup, Site(9))
    assert kinds(judgement) == [(State.WARNING, Kind.STARVED)]
    assert "64 GPUs could not be tried" in notes(judgement)


@pytest.mark.parametrize(
    ("site", "fed", "words"),
    [
        (Site(decoding=5), 4, "decoding"),
        (Site(slow={("n0", 2): 0.3}, per_device=True, decoding=99), 2, "n0/gpu2"),
        (Site(links={"n1": 2}), 8, "only n1"),
        (Site(20, slow={("n1", 0): 0.1}, per_device=True), 8, "n1/gpu0"),
    ],
)
def test_the_hosts_limits_make_no_knee(site, fed, words):
    judgement, _ = search(setup_of(2 if "n0" in words else 4), site)
    knee = judgement.result.knee
    assert (knee.max_gpus, knee.at_least_gpus, kinds(judgement)) == (None, fed, UNTESTED_SETUP)
    assert words in judgement.remarks.findings[0].reason


def test_busy_cores_are_named():
    def busy(tried):
        for client in tried.clients:
            client.outcome.figures.update({readings.HOST_BUSY_SHARE: 0.99, readings.READING_SHARE: 0.4})
        return tried

    (finding,) = search(setup_of(), Site(decoding=7), busy)[0].remarks.findings
    assert "99% busy" in finding.reason


def test_a_ceiling_is_the_storages_even_where_loaders_mostly_decode():
    judgement, _ = search(setup_of(8), Site(18, decoding=8.5))
    assert (judgement.result.knee.max_gpus, kinds(judgement)) == (18, [(State.WARNING, Kind.STARVED)])


def waiting(busy, reading, targets=("remote", "local")):
    figures = {readings.UTILIZATION: busy, readings.WAITING_SHARE: 1 - busy, readings.READING_SHARE: reading}

    def spoil(tried):
        if tried.trial.target not in targets:
            return tried
        clients = [replace(with_outcome(c, figures=figures), values=c.values * busy) for c in tried.clients]
        return replace(tried, clients=clients)

    return spoil


def is_sized(judgement):
    knee = judgement.result.knee
    said = [*answers(judgement.result), *(text for f in judgement.remarks.findings for text in f.evidence)]
    return bool(knee.gpus_per_storage_node or knee.storage_nodes_needed or "a storage node" in " ".join(said))


@pytest.mark.parametrize("capacity", [math.inf, 9])
def test_slow_reads_starve_gpus_that_scale_linearly(capacity):
    judgement, _ = search(setup_of(), Site(capacity), waiting(0.2, 0.9))
    (finding,) = judgement.remarks.findings
    assert (finding.kind, finding.action, finding.measured) == (Kind.STARVED, Action.CHECK_STORAGE, 80)
    assert not is_sized(judgement)


def test_a_reference_that_waits_proves_nothing_where_the_target_waits_too():
    slow_reference = waiting(0.4, 0.9, ["local"])
    judgement, _ = search(setup_of(8, reference=LOCAL), Site(28), slow_reference)
    assert (kinds(judgement), is_sized(judgement)) == (UNTESTED_SETUP, False)
    assert "faster `reference`" in judgement.remarks.findings[0].evidence[0]
    assert {point.nodes for point in judgement.result.ratios if cache_verdict(point) == "unknown"} == {4, 8}
    assert kinds(search(setup_of(8, reference=LOCAL), Site(), slow_reference)[0]) == []
    assert kinds(search(setup_of(8, reference=LOCAL, needed_gpus=16), Site(28), slow_reference)[0]) == []


@pytest.mark.parametrize(("kind", "remedy"), [(DeviceKind.GPU, "`loaders`"), (DeviceKind.CPU, "emulate")])
def test_loaders_that_hold_back_the_reference_too_leave_the_target_untested(kind, remedy):
    judgement, _ = search(replace(setup_of(reference=LOCAL), device_kind=kind), Site(), waiting(0.6, 0.1))
    assert (kinds(judgement), is_sized(judgement)) == (UNTESTED_SETUP, False)
    assert remedy in judgement.remarks.findings[0].evidence[0]
    assert "No local cache" not in " ".join(answers(judgement.result))


@pytest.mark.parametrize("links", [{"n0": 4, "n1": 4}, {"n1": 7, "n2": 7, "n3": 7}, {"n4": 7, "n5": 6}])
def test_a_minority_of_slow_links_buys_no_storage_and_no_cache(links):
    judgement, _ = search(setup_of(8, reference=LOCAL), Site(links=links))
    assert (kinds(judgement), is_sized(judgement)) == (UNTESTED_SETUP, False)
    assert f"only {fold(links)} fall short" in judgement.remarks.findings[0].reason
    assert "A local cache" not in " ".join(answers(judgement.result))
    assert not any(point.cache_needed and point.certain for point in judgement.result.ratios)


def test_a_limit_on_every_link_buys_no_storage():
    judgement, _ = search(setup_of(reference=LOCAL), Site(links={f"n{index}": 4 for index in range(4)}))
    (finding,) = judgement.remarks.findings
    assert (finding.kind, finding.action, is_sized(judgement)) == (Kind.STARVED, Action.CHECK_NETWORK, False)


@pytest.mark.parametrize(
    "setup", [setup_of(8, needed_gpus=64, gpus=[1, 2, 4]), setup_of(1, needed_gpus=1024)]
)
def test_needed_gpus_that_were_not_reached_are_untested_but_sized(setup):
    judgement, _ = search(setup, Site(9))
    assert (kinds(judgement), is_sized(judgement)) == ([(State.UNTESTED, Kind.TOO_FEW_NODES)], True)


def test_the_needed_count_itself_is_tried():
    judgement, _ = search(setup_of(64, needed_gpus=500), Site(487))
    assert (judgement.result.knee.max_gpus, kinds(judgement)) == (500, [])


def test_cached_reads_say_nothing_of_the_target_and_end_its_trials():
    judgement, tried = search(setup_of(reference=LOCAL), Site(cached=("remote",)))
    assert (judgement.result.knee, judgement.result.ratios, kinds(judgement)) == (None, (), UNTESTED_SETUP)
    assert (len(tried), [point.cached for point in judgement.result.feeding]) == (1, [True])
    assert all(
        name in judgement.remarks.findings[0].evidence[-1] for name in ("`images`", "client_cache_mib")
    )


def test_nodes_that_took_turns_prove_nothing():
    judgement, _ = search(setup_of(), Site(), lambda each: replace(each, together=len(each.clients) < 4))
    assert (judgement.result.knee.at_least_gpus, kinds(judgement)) == (16, [(State.UNTESTED, Kind.NO_DATA)])


def test_a_stall_counts_for_as_long_as_it_lasted():
    def stalled(tried):
        series = {"values": np.float32([RATE, 0, RATE, RATE]), "seconds": np.float32([1, 7, 1, 1])}
        return replace(tried, clients=[replace(client, **series) for client in tried.clients])

    (point,) = search(setup_of(1, 1), Site(), stalled)[0].result.feeding
    assert point.images_per_s.value == pytest.approx(0.3 * RATE)


series = st.lists(st.floats(width=32) | st.sampled_from([0.0, RATE]), max_size=6).map(np.float32)
names = st.sampled_from(
    ["utilization", "waiting_share", "reading_share", "host_busy_share", "core_wait_share", "gb_s"]
)


@settings(max_examples=25)
@given(st.data(), st.booleans())
def test_nonsense_from_agents_ends_the_search_with_finite_figures(data, compared):
    def spoiled(tried):
        outcome = Outcome(0, Ending.FINISHED, figures=data.draw(st.dictionaries(names, st.floats())))
        changes = {"outcome": outcome, "values": data.draw(series), "seconds": data.draw(series)}
        return replace(tried, clients=[replace(client, **changes) for client in tried.clients])

    judgement, _ = search(setup_of(2, 2, reference=LOCAL if compared else None), Site(), spoiled)
    assert judgement.result.knee or judgement.remarks.findings
    assert "=nan" not in repr(judgement)
    assert "=inf" not in repr(judgement)
