import csv
import io
import re
import shlex
from dataclasses import replace

from seatrial_analysis.findings import Action, Cause, Finding, Kind, State
from seatrial_analysis.inventory import Adapter, AdapterPort, Device, DeviceKind
from seatrial_analysis.outcomes import Ending, Outcome
from seatrial_analysis.parts import Part, PartList, Trial, findings_by_part
from seatrial_analysis.results import Purpose, RunState, RunSummary
from seatrial_formats.rma.pages import manifest, pages

RUN = RunSummary(3, "quick", RunState.COMPLETED, 0)
CRASH = Finding("a/gpu0", State.FAULTY, Kind.CRASH, "it died", Action.RETEST, uuid="GPU-1", serial="1")


def test_only_hardware_is_a_part_and_a_card_is_one_part():
    of_node = replace(CRASH, subject="a")
    others = [
        replace(CRASH, uuid="GPU-2", **changes)
        for changes in (
            {"state": State.UNTESTED},
            {"cause": Cause.OTHER_PROCESS},
            {"action": Action.FIX_CONFIGURATION},
            {"subject": "fleet"},
        )
    ]

    assert findings_by_part([CRASH, of_node, *others]) == [(of_node, CRASH)]


def test_a_nodes_text_stays_text_and_secrets_stay_out():
    finding = replace(CRASH, subject="a/../../etc", serial="=1+1", reason="it said \x1b[2J token=abc123")
    log = "HF_TOKEN=abc123\nAuthorization: Bearer abc123\nGET https://me:abc123@host/x\nCUDA error 700"
    trial = Trial("matmul", 1, Purpose.MEASURE, "a/gpu0", "TFLOPS", Outcome(0, Ending.CRASHED, "", log))
    part = Part(finding.subject, (finding,), plan_text="name = 'x'\n", nodes=("a1", "a2"), trials=(trial,))

    files = dict(pages(PartList(RUN, (part,)), "1"))

    assert all(re.fullmatch(r"([\w-]+/)+[\w]+\.\w+", name) for name in files)
    everything = "".join(files.values())
    assert "abc123" not in everything and "\x1b" not in everything and "CUDA error 700" in everything
    (row,) = csv.DictReader(io.StringIO(files["seatrial-rma-run-3/manifest.csv"]))
    assert row["serial"] == "'=1+1" and shlex.split(row["command"])[-1] == "a[1-2]"


def test_parts_past_the_limit_are_listed_with_no_folder():
    accused = PartList(RUN, tuple(Part(f"n{index}", (CRASH,)) for index in range(600)))

    files = dict(pages(accused, "1"))

    assert len(files) == 3 and len(manifest(accused, "1")["parts"]) == 600
    assert "... and 100 more" in files["seatrial-rma-run-3/README.txt"]


def test_a_fault_of_the_network_lists_the_adapters_and_accuses_no_gpu():
    rail = Finding("a", State.WARNING, Kind.LINK, "rail 0 is slow", Action.CHECK_CABLE)
    adapter = Adapter("mlx5_0", guid="00:11", firmware="28.1", ports=(AdapterPort(1, "InfiniBand", 400),))
    card = Device("GPU-1", DeviceKind.GPU, "H100", "gpu0")

    def readme(finding, adapters=(adapter,)):
        part = Part("a", (finding,), (card,), plan_text="x", nodes=("a",), adapters=adapters)
        return dict(pages(PartList(RUN, (part,)), "1"))["seatrial-rma-run-3/parts/0001-a/README.txt"]

    assert re.search(r"RDMA adapters\n +mlx5_0: .*GUID 00:11.*firmware 28.1.*at 400 Gb/s\n", readme(rail))
    assert "Its devices, which are not accused\n    gpu0" in readme(rail)
    assert "No RDMA adapter is on record" in readme(rail, ())
    hot = readme(replace(rail, action=Action.CHECK_COOLING))
    assert "adapters, which are not accused" in hot and "Its devices\n" in hot and "rule that out" in hot
