import subprocess

import pytest

from seatrial_agent.health.catalogue import PROBES
from seatrial_agent.health.probe import Sight
from seatrial_agent.health.probes.machine_check import MachineCheck
from seatrial_agent.health.probes.ports import Ports
from tests.agent.health.host_watch import HOUR_S, Watch


@pytest.mark.parametrize("probe", PROBES)
def test_what_a_host_does_not_have_is_no_finding(tmp_path, probe):
    sight = Watch(probe, tmp_path).look()

    assert sight == Sight(notes=sight.notes)


def test_a_real_nodes_ports_raise_nothing(tmp_path, shared_data):
    (tmp_path / "sys/class").mkdir(parents=True)
    archive = shared_data / "infiniband/sys-class-infiniband-h100.tar.gz"
    subprocess.run(["tar", "xf", archive, "-C", tmp_path / "sys/class"], check=True)
    watch = Watch(Ports, tmp_path)

    for sight in (watch.look(), watch.look(), watch.look(HOUR_S)):
        assert sight.findings == []
        assert [port.rate_gbit_s for port in sight.ports] == [400] * 8 + [200]
        assert {t.name: t.sent_bytes for t in sight.traffic}["mlx5_1"] == 4 * 230442669431839


def test_real_kernel_logs_hold_no_machine_check(tmp_path, shared_data):
    texts = (log.read_text(errors="replace") for log in (shared_data / "kernel-logs").iterdir())
    lines = [line for text in texts for line in text.splitlines()]
    messages = [line.partition("] " if line.startswith("[") else ";")[2] for line in lines]

    assert any("Xid" in message for message in messages)
    assert Watch(MachineCheck, tmp_path).found(log=messages) == []
