import pytest

from seatrial_analysis.errors import InputError
from tests.rig import model_plan, plan_text, wait_ended, wait_for


@pytest.fixture
def client(rig):
    rig.collector()
    rig.fleet("--nodes", 2, "--speed", 20, "--collector", rig.addresses[-1])
    rig.wait_online("sim0000", "sim0001")
    return rig.client()


def test_the_usage_of_a_run_and_of_the_span_around_it(client):
    plan = plan_text("matmul", iteration_seconds=0.5) + model_plan(
        "resnet-50", gpus=[1, 16], iteration_seconds=1
    )
    detail = wait_ended(client, client.start_run(plan).id)

    usage = client.usage(run="last")

    assert (usage.source, usage.nodes, usage.gpus) == ("run 1, stage scaling", 2, 16)
    assert usage.simulated and usage.covered_share > 0.9
    # Neither the warm-up nor the seven idle cards beside the smallest job count.
    assert usage.idle_share == 0 and usage.utilization.p50 > 0.8
    assert [(stage.models, stage.groups) for stage in usage.stages] == [
        (detail.judgement.stages[1].models, ())
    ]
    matmul = client.usage(run=1, stage="matmul")
    assert matmul.seconds == pytest.approx(5, rel=0.3) and matmul.stages == ()
    assert matmul.energy_j == pytest.approx(16 * matmul.power_w.mean * matmul.seconds, rel=0.2)

    span = wait_for(lambda: client.usage(nodes=["sim0001"], since_at=detail.run.created_at))
    assert (span.nodes, span.gpus, span.simulated) == (1, 8, True)
    assert span.utilization.most > 0.8
    assert "This includes the load of Seatrial's own run 1." in span.remarks

    for arguments, cause in [
        ({"run": 7}, "7"),
        ({"run": 1, "stage": "soak"}, "has no stage 'soak': it has matmul, scaling"),
        ({"run": 1, "nodes": ["sim0000"]}, "not of both"),
        ({"stage": "matmul"}, "needs its run"),
        ({"nodes": ["sim9"]}, "unknown node sim9"),
        ({"cluster": "east"}, "unknown cluster"),
        ({"since_at": 20.0, "until_at": 10.0}, "the span is empty"),
        ({"since_at": 9e10}, "begins in the future"),
        ({"since_at": float("nan")}, "Unix seconds"),
        ({"since_at": 10.0, "until_at": 20.0}, r"no telemetry of sim\S+ is stored from 1970"),
    ]:
        with pytest.raises(InputError, match=cause):
            client.usage(**arguments)
