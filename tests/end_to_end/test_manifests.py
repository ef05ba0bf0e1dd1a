"""What the Kubernetes manifests would run, as plain processes on loopback."""

import re

import yaml

from tests.collector.outlets.services import DEPLOY, fetch, free_ports
from tests.fake_nvml import FakeNvml
from tests.rig import wait_for


def container_of(name):
    *_, workload = yaml.safe_load_all((DEPLOY / f"kubernetes/{name}.yaml").read_text())
    (container,) = workload["spec"]["template"]["spec"]["containers"]
    return container


def test_the_pods_commands_find_each_other_and_a_fault_fails_readiness_alone(rig):
    fake, agent = FakeNvml(rig.folder / "node", 2), container_of("agent")
    grpc_port, metrics_port = free_ports(2)
    here = {
        "0.0.0.0:7431": f"127.0.0.1:{grpc_port}",
        "0.0.0.0:9431": f"127.0.0.1:{metrics_port}",
        "seatrial-collector.seatrial.svc": "127.0.0.1",
        "/etc/seatrial": str(rig.state),
        "$(NODE_NAME)": "node-1.example.com",
        "/host": str(fake.system_root),
    }

    def local(arguments):
        changed = [re.sub("|".join(map(re.escape, here)), lambda old: here[old[0]], a) for a in arguments]
        assert not re.search(r"0\.0\.0\.0|\.svc", " ".join(changed))
        return changed

    def probe():
        command = local(agent["readinessProbe"]["exec"]["command"][1:])
        return rig.seatrial(*command, environment=fake.environment).returncode

    rig.collector(*local(container_of("collector")["args"][1:]))
    rig.start(*local(agent["args"]), environment=fake.environment)

    up = b'seatrial_node_up{node="node-1.example.com"} 1.0'
    wait_for(lambda: up in fetch(f"http://127.0.0.1:{metrics_port}/metrics"), "the agent")
    assert probe() == 0
    fake.update(1, remap_failed=True)
    assert probe() == 1
    assert "livenessProbe" not in agent and "nvidia.com/gpu" not in str(agent["resources"])
