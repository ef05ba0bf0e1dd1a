"""A workload's own deadlines, as the agent's supervisor holds it to them."""

import pytest

from seatrial_agent.supervisor import Supervisor
from seatrial_analysis.telemetry import Frame
from seatrial_workloads.catalogue import WORKLOADS
from seatrial_workloads.protocol import Alive, Loaded, Spec, Warm
from tests.workloads.examples import H100


@pytest.mark.parametrize(
    ("workload", "parameters", "events", "message"),
    [
        ("train", {}, [], "no first step within 31 s"),
        ("train", {"compile": True}, [], "no first step within 101 s"),
        ("train", {"compile": True}, [Alive()], "no progress for 15 s while warming up"),
        ("storage-read", {}, [], "no progress with the target within 31 s"),
        ("storage-read", {}, [Alive()], "no progress for 15 s while preparing its data"),
        ("storage-train", {}, [Alive()], "no progress with the target within 31 s"),
        ("checkpoint", {}, [Warm(1.0)], "no progress for 15 s during its checkpoint"),
    ],
)
def test_a_silent_worker_is_hung_when_its_workload_says(workload, parameters, events, message):
    settings = WORKLOADS[workload].resolve(parameters | {"iteration_seconds": 1.0}, [H100])
    spec = Spec(workload, settings, H100.kind, H100.uuid, [], stall_timeout_s=10)
    supervisor = Supervisor([spec], Frame(0.0), together=False)
    for event in (Loaded(), *events):
        supervisor.on_event(0, event)
    for _ in range(200):
        supervisor.tick()
    assert [outcome.message for outcome in supervisor.news.outcomes] == [message]
