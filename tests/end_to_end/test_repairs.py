"""From a fault to its repair, on a real collector and a simulated fleet."""

import contextlib
import csv
import gzip
import io
import json
import shlex
import signal
import tarfile
import zipfile

import pytest

from seatrial_formats.rma.pages import pages
from tests.rig import fault_options, model_plan, named, plan_text, wait_ended, wait_for, wait_measuring

CARDS_AND_NODES = plan_text("matmul", "train")


@pytest.fixture
def client(rig):
    rig.collector()
    return rig.client()


@contextlib.contextmanager
def fleet(rig, *faults, nodes=8, more=()):
    process = rig.fleet("--nodes", nodes, "--gpus", 2, "--speed", 100, *fault_options(*faults), *more)
    yield
    process.send_signal(signal.SIGTERM)
    assert process.wait(60) == 0


def run(client, text):
    return wait_ended(client, client.start_run(text, cluster="sim").id)


def retest(client, of, **options):
    return wait_ended(client, client.start_retest(of, **options).id)


def resolutions(detail):
    return {each.earlier.subject: each.resolution for each in detail.judgement.follow_ups}


def nodes_in(detail, stage):
    return {node for task in detail.tasks if task.stage == stage for node in task.nodes}


def standing(client):
    with contextlib.closing(client.watch_fleet()) as updates:
        return {each.subject for each in next(updates).findings}


def test_repairs_are_settled_one_by_one_and_compared_with_the_baseline(rig, client):
    slow, crashing = "slow:sim0003/gpu1=0.15", "crash:sim0005/gpu0"
    with fleet(rig, slow, crashing, "offline:sim0006"):
        first = run(client, CARDS_AND_NODES)
    assert "none of the nodes to retest is online" in rig.refused("run", "--retest", 1)
    assert rig.json("baseline", 1)["output"] == "seatrial-baseline-1.json"
    assert "--force" in rig.refused("baseline", 1)
    (rig.folder / "b.json.gz").write_text("another")
    rig.json("baseline", 1, "--output", "b.json.gz", "--force")
    plain = (rig.folder / "seatrial-baseline-1.json").read_bytes()
    assert json.loads(gzip.decompress((rig.folder / "b.json.gz").read_bytes())) == json.loads(plain)

    with fleet(rig, slow, "replaced:sim0005/gpu0"):
        narrowed = rig.json("run", "--retest", "last", "--nodes", "sim0005")
        again = retest(client, 2)
        wait_for(lambda: standing(client) == {"sim0003/gpu1"}, "only the slow card to stand accused")
    with fleet(rig, "replaced:sim0005/gpu0"):
        last = retest(client, 3)
        whole = run(client, CARDS_AND_NODES)
    assert "nothing to retest" in rig.refused("run", "--retest", last.run.id)

    old_serial = first.judgement.findings[0].serial
    (replaced,) = (each for each in narrowed["follow_ups"] if each["resolution"] == "replaced")
    assert replaced["text"].startswith(f"serial {old_serial} is now SIM")
    assert (narrowed["verdict"], narrowed["run"]["nodes"]) == ("incomplete", 4)
    assert named(narrowed) == dict.fromkeys(("sim0003/gpu1", "sim0006"), ("untested", "no_data"))

    assert resolutions(again) == {"sim0003/gpu1": "remains", "sim0006": "cleared"}
    assert len(nodes_in(again, "matmul")) == 5 and "sim0003" not in nodes_in(again, "train")
    assert (last.judgement.verdict, resolutions(last)) == ("pass", {"sim0003/gpu1": "cleared"})
    assert [stage.name for stage in last.run.stages] == ["matmul"]

    comparison = rig.json("compare", "seatrial-baseline-1.json", whole.run.id)
    assert comparison["verdict"] == "pass"
    assert {each["subject"] for each in comparison["gone_findings"]} == {
        "sim0003/gpu1",
        "sim0005/gpu0",
        "sim0006",
    }
    assert [(each["what"], each["where"]) for each in comparison["configuration"]] == [
        ("nodes back", "sim0006"),
        ("card replaced", "sim0005/gpu0"),
    ]
    backwards = rig.seatrial("compare", whole.run.id, 1)
    assert backwards.returncode == 1 and "regression" in backwards.stdout


def test_a_stopped_run_is_made_up_for_and_a_model_stage_fits_the_few_nodes(rig, client):
    plan = plan_text("matmul", stage="nodes = 6") + model_plan(
        "resnet-50", gpus=[4, 16], stage="minimum_efficiency = 0.1"
    )
    with fleet(rig, "slow:sim0007/gpu1=0.3"):
        endless = client.start_run(plan_text("matmul", iterations=1000, iteration_seconds=10), cluster="sim")
        assert "has not ended" in rig.refused("run", "--retest", endless.id)
        queued = client.start_run(plan, cluster="sim")
        client.stop_run(queued.id)
        wait_measuring(client, endless.id)
        client.stop_run(endless.id)
        wait_ended(client, queued.id)
        made_up = retest(client, queued.id)
    with fleet(rig):
        repaired = retest(client, made_up.run.id)

    assert len(nodes_in(made_up, "matmul")) == 6
    assert [each.resolution for each in made_up.judgement.follow_ups] == ["cleared", "cleared"]
    assert [(each.subject, each.kind) for each in made_up.judgement.findings] == [
        ("sim0007/gpu1", "straggler")
    ]
    assert (repaired.judgement.verdict, resolutions(repaired)) == ("pass", {"sim0007/gpu1": "cleared"})
    assert [task.devices for task in repaired.tasks] == [8]


def test_a_switch_is_retested_beside_two_siblings(rig, client):
    switched = {"nodes": 10, "more": ("--nodes-per-switch", 2)}
    with fleet(rig, "link:leaf01=0.6", **switched):
        first = run(client, plan_text("links"))
        accused = client.parts(first.run.id)
        (part,) = accused.parts
    with fleet(rig, **switched):
        repaired = retest(client, first.run.id)

    assert (repaired.judgement.verdict, resolutions(repaired)) == ("pass", {"switch:leaf01": "cleared"})
    assert repaired.run.nodes == len(part.nodes) == 6 and {"sim0002", "sim0003"} < set(part.nodes)
    files = {name.rpartition("/")[2]: text for name, text in pages(accused, "1")}
    assert "Its hosts: sim[0002-0003]" in files["README.txt"]
    (rig.folder / "topology.conf").write_text(files["topology.conf"])
    (command,) = (line for line in files["README.txt"].splitlines() if "cluster set" in line)
    assert rig.seatrial(*shlex.split(command)[1:]).returncode == 0
    declared = next(each for each in client.clusters() if each.name == "reproduce-run-1")
    assert (declared.hosts, set(declared.switches)) == (tuple(sorted(part.nodes)), set(part.topology))


def test_each_command_in_the_vendors_archive_shows_its_fault_again(rig, client):
    parts = {"sim0001/gpu0": "corrupt", "sim0003/gpu1": "slow", "sim0005": "link"}
    faults = ("corrupt:sim0001/gpu0=steady", "slow:sim0003/gpu1=0.15", "link:sim0005", "power:sim0002/gpu0")
    with fleet(rig, *faults, "offline:sim0007"):
        run(client, plan_text("matmul", "links"))
        manifest = rig.json("report", "--rma")
        with zipfile.ZipFile(rig.folder / manifest["output"]) as archive:
            files = {name.partition("/")[2]: archive.read(name).decode() for name in archive.namelist()}
        shown = {}
        for part in manifest["parts"]:
            (rig.folder / "reproduce.toml").write_text(files[f"{part['folder']}/reproduce.toml"])
            result = rig.json(*shlex.split(part["command"])[1:])
            shown[part["subject"]] = (
                [(each["subject"], each["kind"]) for each in result["findings"]],
                result["run"]["nodes"],
            )

    assert {each["subject"]: each["findings"][0]["kind"] for each in manifest["parts"]} == parts
    assert {each["subject"]: each["why"] for each in manifest["not_parts"]} == {
        "sim0002/gpu0": "configuration",
        "sim0007": "untested",
    }
    assert shown == {
        "sim0001/gpu0": ([("sim0001/gpu0", "corrupt")], 4),
        "sim0003/gpu1": ([("sim0003/gpu1", "below_floor")], 1),
        "sim0005": ([("sim0005", "link")], 4),
    }
    assert all("simulated" in text.lower() for text in files.values())
    assert [len(each["adapters"]) for each in manifest["parts"]] == [0, 0, 2]
    slow = manifest["parts"][1]
    iterations = list(csv.DictReader(io.StringIO(files[f"{slow['folder']}/iterations.csv"])))
    assert {row["device"] for row in iterations} == {"sim0003/gpu1"} and len(iterations) == 20
    assert all(
        slow[name] in files[f"{slow['folder']}/README.txt"] for name in ("serial", "uuid", "pci", "vbios")
    )


def test_a_long_test_is_thinned_and_a_sound_fleet_has_nothing_to_return(rig, client):
    with fleet(rig, "slow:sim0000/gpu1=0.2", nodes=2):
        run(client, plan_text("matmul", iterations=2500, iteration_seconds=0.02))
        run(client, plan_text("memory"))

    (part,) = client.parts(1).parts
    assert [each.iterations for each in part.trials] == [2500, 2500]
    assert all(len(each.indices) <= 2000 and each.indices[-2:] == (2498, 2499) for each in part.trials)
    assert {sample.uuid for each in part.trials for frame in each.frames for sample in frame.devices} == {
        part.devices[0].uuid
    }
    assert "nothing to return" in rig.seatrial("report", 2, "--rma", "--output", "a.tar.gz").stderr
    with tarfile.open(rig.folder / "a.tar.gz") as archive:
        assert b"nothing to return" in archive.extractfile(archive.getnames()[0]).read()


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("run --retest 1 --plan quick", "leave out --plan"),
        ("report --rma --output a.html", "use .zip or .tar.gz"),
        ("compare absent.json other.json", "absent.json"),
    ],
)
def test_wrong_usage_is_refused_before_any_collector_starts(rig, words, cause):
    assert cause in rig.refused(*words.split())
    assert rig.processes() == []
