"""From a fault in the fake NVML, through a real agent and collector, to Slurm, Prometheus and a webhook."""

import re
import sys

import pytest

from seatrial_proto.access import write_private
from tests.collector.outlets.services import Hook, Prometheus, Slurm, fetch, free_ports, promtool
from tests.fake_nvml import FakeNvml, make_gpu
from tests.rig import wait_for


def start_node(rig, name, gpus=2):
    fake = FakeNvml(rig.folder / name, gpus)
    (log := rig.folder / f"{name}.kernel").touch()
    rig.agent(name, "--kernel-log", log, fake=fake)
    return fake


def metrics_url(collector):
    return wait_for(lambda: re.search(r"metrics are at (\S+)", collector.log.read_text()), "the metrics")[1]


def restart(rig, collector, *arguments, **options):
    collector.terminate()
    assert collector.wait(60) == 0
    return rig.collector(*arguments, **options)


def test_a_fault_drains_its_node_up_to_the_limit_and_a_restarted_collector_resumes_it(rig):
    with Slurm({"n1": "alpha", "n2": "beta"}) as slurm:
        arguments = ("--slurm-drain", "--slurm-drain-limit=50%", "--clear-seconds=1", "--metrics=127.0.0.1:0")
        collector = rig.collector(*arguments, environment=slurm.environment)
        alpha, beta = start_node(rig, "alpha"), start_node(rig, "beta")
        rig.wait_online("alpha", "beta")

        alpha.update(1, remap_failed=True)
        assert wait_for(slurm.drained, "the drain") == ["n1"]
        assert slurm.reason("n1").startswith("seatrial: gpu1 row_remap: ")

        beta.update(0, remap_failed=True)
        url = metrics_url(collector)
        wait_for(lambda: b"seatrial_slurm_held_back_nodes 1.0" in fetch(url), "the limit")
        assert slurm.drained() == ["n1"] and "--slurm-drain-limit of 1 node" in collector.log.read_text()

        restart(rig, collector, *arguments, environment=slurm.environment)
        alpha.update(1, remap_failed=False)
        wait_for(lambda: slurm.drained() == ["n2"], "the one to be resumed, and the other drained")


def test_prometheus_scrapes_a_node_and_its_alert_fires_and_ends(rig):
    target = f"127.0.0.1:{free_ports(1)[0]}"
    with Prometheus(rig.folder / "prometheus", target) as prometheus:
        collector = rig.collector("--metrics", target, "--clear-seconds", 1)
        fake = start_node(rig, "n1", [make_gpu(0, temperature_c=61), make_gpu(1, memory_temperature_c=None)])

        def by_device(expression):
            return {labels["device"]: value for labels, value in prometheus.query(expression)}

        def firing():
            return prometheus.query('ALERTS{alertname="SeatrialFault", alertstate="firing"}')

        temperatures = wait_for(lambda: by_device("seatrial_device_temperature_celsius"), "a scrape")
        assert temperatures == {"gpu0": 61, "gpu1": 29}
        assert by_device("seatrial_device_memory_temperature_celsius") == {"gpu0": 37}
        assert not firing()

        fake.update(1, remap_failed=True)
        ((labels, _),) = wait_for(firing, "the alert")
        assert (labels["subject"], labels["kind"]) == ("n1/gpu1", "row_remap")
        promtool("check", "metrics", input=fetch(metrics_url(collector)))

        fake.update(1, remap_failed=False)
        wait_for(lambda: not firing(), "the alert to end")


def test_a_webhook_hears_once_of_a_fault_and_of_its_clearing_across_a_restart(rig):
    with Hook((500, {})) as hook:
        write_private(rig.folder / "webhook", hook.url)
        arguments = ("--webhook-file", "webhook", "--clear-seconds", 1)
        collector = rig.collector(*arguments)
        fake = start_node(rig, "n1")

        def heard():
            return [event[:2] for event in hook.events("subject", "kind") if event[2] == "row_remap"]

        fake.update(1, remap_failed=True)
        wait_for(lambda: heard() and "takes messages again" in collector.log.read_text(), "the message")
        restart(rig, collector, *arguments)
        rig.wait_online("n1")
        fake.update(1, remap_failed=False)
        wait_for(lambda: len(heard()) > 1, "the clearing")

    assert heard() == [("opened", "n1/gpu1"), ("cleared", "n1/gpu1")]
    assert "s3cret" not in rig.logs()


@pytest.mark.parametrize(
    ("option", "words"),
    [
        ("--metrics=9431", "HOST:PORT"),
        ("--webhook-file=absent", "absent"),
        ("--slurm-drain", "scontrol"),
    ],
)
def test_the_collector_refuses_an_outlet_that_cannot_work(rig, option, words):
    assert words in rig.refused("collector", option, environment={"PATH": sys.prefix})
