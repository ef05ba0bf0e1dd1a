import asyncio
import gzip
import json
import re
import time
import urllib.error
from types import SimpleNamespace

import pytest
from prometheus_client.parser import text_string_to_metric_families

from seatrial_analysis.findings import State, Verdict
from seatrial_analysis.results import Cluster, RunState, RunSummary
from seatrial_collector.outlets import metrics as metrics_module
from seatrial_collector.outlets.drain_plan import DrainLimit, SlurmNode
from seatrial_collector.outlets.drainer import Drainer
from seatrial_collector.outlets.metric_families import HELP
from seatrial_collector.outlets.metrics import Metrics
from seatrial_collector.outlets.metrics_server import MAX_CONNECTIONS, MetricsServer
from seatrial_collector.outlets.webhook import Webhook
from seatrial_proto.v1.types_pb2 import DeviceSample, Frame, Traffic
from tests.collector.outlets.services import DEPLOY, Prometheus, fetch, promtool
from tests.collector.outlets.stand_ins import (
    AWKWARD,
    NO_RUNS,
    Findings,
    Notebook,
    alert,
    fleet_of,
    report,
    report_everything,
    running,
)


def page_of(metrics):
    return b"".join(asyncio.run(metrics.page()))


def series(metrics, name, *labels):
    families = text_string_to_metric_families(page_of(metrics).decode())
    samples = [sample for family in families for sample in family.samples if sample.name == name]
    return {"/".join(each.labels.get(label, "") for label in labels): each.value for each in samples}


@pytest.fixture
def everything():
    """Every metric that there is."""

    class Quiet:
        async def nodes(self):
            return {"other": SlurmNode("other", "other", frozenset({"IDLE"}))}

    fleet = fleet_of("n1", "sim1", gpus=2, simulated=["sim1"], power_limit_w=700.0, memory_bytes=80 << 30)
    for name in fleet.nodes:
        report_everything(fleet, name)
    findings = Findings(alert(1, "n1"), alert(2, "n1", State.WARNING), alert(3, "sim1", simulated=True))
    drainer = Drainer(Quiet(), DrainLimit.parse("1"), findings, Notebook(), fleet)
    asyncio.run(drainer.reconcile())
    run = RunSummary(4, "quick", RunState.COMPLETED, 1.0, 2.0, 3.0, Verdict.ABNORMAL)
    runs = SimpleNamespace(open={}, ended={4: run})
    return Metrics(findings, fleet, runs, [drainer.figures, Webhook(None, findings, Notebook()).figures])


def test_readings_come_in_base_units_and_simulated_ones_are_labelled(everything):
    assert series(everything, "seatrial_device_utilization_ratio", "node", "device", "simulated") == {
        "n1/gpu0/": 0.4,
        "n1/gpu1/": 0.4,
        "sim1/gpu0/true": 0.4,
        "sim1/gpu1/true": 0.4,
    }
    assert series(everything, "seatrial_device_sm_clock_hertz", "node")["n1"] == 40e6
    assert series(everything, "seatrial_mount_written_bytes_total", "mount") == {AWKWARD: 6}
    assert series(everything, "seatrial_last_run_end_timestamp_seconds", "run", "verdict") == {
        "4/abnormal": 3
    }
    about_simulated = [line for line in page_of(everything).splitlines() if b'node="sim1"' in line]
    assert all(b'simulated="true"' in line for line in about_simulated)


def test_unsupported_is_absent_and_zero_is_zero():
    fleet = fleet_of("n1", gpus=3)
    report(
        fleet,
        "n1",
        DeviceSample(uuid="GPU-n1-0", power_w=0),
        DeviceSample(uuid="GPU-n1-1"),
        DeviceSample(uuid="GPU-n1-2", power_w=float("nan")),
    )

    assert series(Metrics(Findings(), fleet, NO_RUNS), "seatrial_device_power_watts", "device") == {"gpu0": 0}


def test_failed_and_stale_samples_are_marked_invalid_and_not_served(monkeypatch):
    fleet = fleet_of("well", "lost", "hung", "stale", "offline")
    for name in fleet.nodes:
        sample = DeviceSample(uuid=f"GPU-{name}-0", power_w=70, error="lost" if name == "lost" else None)
        report(fleet, name, sample, error="NVML hung" if name == "hung" else None)
    fleet.connections["well"].traffic["/gone"] = Traffic(name="/gone", sent_bytes=1)
    fleet.hang_up("offline")
    metrics = Metrics(Findings(), fleet, NO_RUNS)
    with pytest.raises(TimeoutError):
        asyncio.run(asyncio.wait_for(metrics.follow_frames(), 0.01))

    monkeypatch.setattr(metrics_module, "time", SimpleNamespace(monotonic=lambda: time.monotonic() + 600))
    report(fleet, "well", DeviceSample(uuid="GPU-well-0", power_w=71), monotonic_s=600)
    for name in ("lost", "hung", "offline"):
        fleet.connections[name].frame += Frame(monotonic_s=600).SerializeToString()

    assert series(metrics, "seatrial_device_power_watts", "node") == {"well": 71}
    valid = series(metrics, "seatrial_device_sample_valid", "node")
    assert valid == {"well": 1, "lost": 0, "hung": 0, "stale": 0, "offline": 0}
    assert series(metrics, "seatrial_node_sample_age_seconds", "node")["stale"] >= 600
    assert series(metrics, "seatrial_mount_written_bytes_total") == {}


def test_a_finding_is_served_only_while_it_is_open():
    findings, fleet = Findings(alert(1, "n1", acknowledged_at=5.0), alert(2, "n2")), fleet_of("n1", "n2")
    findings.maintain("n2")
    fleet.clusters.put(Cluster("hall", ("n1", "n3")))
    metrics = Metrics(findings, fleet, NO_RUNS)

    opened = series(metrics, "seatrial_finding_open", "subject", "acknowledged", "maintenance")
    findings.clear(1, 2)

    assert opened == {"n1/gpu0/true/false": 1, "n2/gpu0/false/true": 1}
    assert series(metrics, "seatrial_finding_open") == {}
    assert series(metrics, "seatrial_findings", "state") == {"faulty": 0, "warning": 0, "untested": 0}
    assert series(metrics, "seatrial_node_up", "node") == {"n1": 1, "n2": 1, "n3": 0}


def test_a_large_page_gives_the_loop_its_turns_and_names_each_family_once():
    fleet = fleet_of(*(f"n{number}" for number in range(64)), gpus=8)
    for name in fleet.nodes:
        report_everything(fleet, name)

    async def count_turns():
        task, turns = asyncio.create_task(Metrics(Findings(), fleet, NO_RUNS).page()), 0
        while not task.done():
            turns += 1
            await asyncio.sleep(0)
        return b"".join(task.result()), turns

    page, turns = asyncio.run(count_turns())

    assert page.count(b"\n") / turns < 1000
    assert page.count(b"\nseatrial_device_power_watts{") == 512
    promtool("check", "metrics", input=page)


def test_the_server_answers_at_metrics_alone_and_gives_its_places_back(everything):
    def scrape(url):
        with pytest.raises(urllib.error.HTTPError, match="404"):
            fetch(url.removesuffix("metrics"))
        assert all(b"seatrial_node_up" in fetch(url) for _ in range(2 * MAX_CONNECTIONS))
        return gzip.decompress(fetch(url, **{"Accept-Encoding": "gzip"}))

    async def scenario():
        async with running(MetricsServer("127.0.0.1:0", everything)) as server:
            return await asyncio.to_thread(scrape, server.url)

    assert b'seatrial_node_up{node="n1"} 1.0\n' in asyncio.run(scenario())


def test_promtool_accepts_the_metrics_the_configuration_and_the_rules(everything):
    page = page_of(everything)

    assert [name for name in HELP if f"# TYPE {name} ".encode() not in page] == []
    promtool("check", "metrics", input=page)
    promtool("check", "config", DEPLOY / "prometheus/prometheus.yml")
    promtool("test", "rules", DEPLOY / "prometheus/seatrial-rules.test.yml")


def test_the_rules_the_dashboard_and_the_docs_name_the_metrics_that_exist(everything):
    served = set(re.findall(r"# TYPE (\w+)", page_of(everything).decode()))

    def named_in(path):
        return set(re.findall(r"\bseatrial_\w+", (DEPLOY / path).read_text()))

    assert named_in("prometheus/seatrial-rules.yml") | named_in("grafana/seatrial.json") <= served
    assert named_in("../docs/alerting.md") == served


def test_every_query_of_the_dashboard_draws_something_from_a_real_prometheus(everything, tmp_path):
    dashboard = json.loads((DEPLOY / "grafana/seatrial.json").read_text())
    queries = [target["expr"] for panel in dashboard["panels"] for target in panel.get("targets", ())]
    queries += re.findall(r"label_values\((.*), \w+\)", dashboard["templating"]["list"][1]["query"])
    pending = {query.replace("$node", ".*").replace("$__rate_interval", "1m") for query in queries}
    assert len(pending) > 15

    async def scenario():
        async with running(MetricsServer("127.0.0.1:0", everything)) as server:
            with Prometheus(tmp_path / "prometheus", server.url.split("/")[2]) as prometheus:
                deadline_s = time.monotonic() + 60
                while pending:
                    assert time.monotonic() < deadline_s, pending
                    for query in list(pending):
                        if await asyncio.to_thread(prometheus.query, query):
                            pending.remove(query)
                    await keep_fresh()

    async def keep_fresh():
        for connection in everything._fleet.connections.values():
            connection.frame += Frame(monotonic_s=time.monotonic() % 60).SerializeToString()
        await asyncio.sleep(0.3)

    asyncio.run(scenario())
