"""Real gloo jobs, each lopsided enough for its cause to stand out on a loaded machine."""

import json
from contextlib import closing

import pytest
from typer.testing import CliRunner

from seatrial_cli.main import app
from tests.faults.network import Namespaces
from tests.gloo_job import MACHINES, Job, run_jobs

JOBS = (
    Job("compute", batches=(4096, 4096), steps=3),
    Job("interconnect", link_mbit_s=20, steps=2),
    Job("data", loading_s=(0, 0.4), steps=2),
    Job("slowed", batches=(2048, 2048), running_share=0.15, steps=3),
    Job("uneven", batches=(128, 4096), steps=2),
)


@pytest.fixture(scope="module")
def analyze(tmp_path_factory):
    folder = tmp_path_factory.mktemp("traces")
    with closing(Namespaces(MACHINES)) as network:
        run_jobs(JOBS, folder, network)
        limited = network.real

    def analyze(name):
        if name == "interconnect" and not limited:
            pytest.skip("limiting a link takes root and network namespaces")
        result = CliRunner().invoke(
            app, ["analyze", "trace", str(folder / name), "--json"], catch_exceptions=False
        )
        return json.loads(result.stdout)

    return analyze


@pytest.mark.parametrize("name", ["compute", "interconnect", "data"])
def test_the_first_bottleneck_is_what_the_job_was_bound_by(analyze, name):
    document = analyze(name)
    tables = {table["key"]: table for section in document["sections"] for table in section["tables"]}
    assert tables["bottlenecks"]["rows"][0][0] == name
    assert [rank["collectives"] for rank in document["ranks"]] == [{"compute": 12}.get(name, 8)] * 2


def test_a_slowed_rank_is_named(analyze):
    document = analyze("slowed")
    assert [(each["subject"], each["kind"]) for each in document["findings"]] == [("rank1", "straggler")]


@pytest.mark.parametrize(("name", "words"), [("uneven", "uneven batches"), ("data", "late for data")])
def test_a_rank_with_a_reason_is_not_accused(analyze, name, words):
    document = analyze(name)
    assert document["findings"] == []
    assert document["imbalance"].startswith("Rank 1") and words in document["imbalance"]
