"""The model stage, on simulated fleets."""

import json

import pytest

from tests.rig import fault_options, model_plan, named, wait_ended, wait_for


def points(result, model=0):
    return {point["gpus"]: point for point in result["stages"][-1]["models"][model]["points"]}


def simulate(rig, nodes, plan, *faults, gpus=8):
    plan = plan if plan.isalpha() else rig.plan(plan)
    return rig.json("simulate", "--nodes", nodes, "--gpus", gpus, "--plan", plan, *fault_options(*faults))


@pytest.fixture
def fleet(rig):
    rig.collector()
    rig.fleet("--nodes", 4, "--speed", 20)
    return rig.client()


def test_a_hundred_gpus_give_four_counts_with_one_batch_and_every_figure(rig):
    plan = "[prices]\ngpu_hour = 2\nkwh = 0.1\nco2_kg_per_kwh = 0.4\n"
    result = simulate(
        rig, 25, plan + model_plan("llama-7b", gpus=[8, 16, 32, 64, 128], iteration_seconds=1), gpus=4
    )

    measured = points(result)
    assert (result["verdict"], list(measured)) == ("pass", [8, 16, 32, 64])
    assert len({point["settings"]["batch_size"] for point in measured.values()}) == 1
    assert [point["ideal"] for point in measured.values()] == [0, 1, 2, 3]
    for gpus, point in measured.items():
        throughput = point["throughput"]
        assert throughput["low"] < throughput["value"] < throughput["high"]
        assert point["joules_per_sample"]["value"] * throughput["value"] / gpus == pytest.approx(
            688, rel=0.02
        )
        assert 0.2 < point["mfu"]["value"] <= point["hfu"]["value"] < 0.7
        assert point["cost_per_million_samples"] and point["co2_kg_per_million_samples"]


def test_a_count_that_no_longer_fits_is_untested_and_the_largest_that_does_runs(rig):
    result = simulate(rig, 4, "vision", "crash:sim0002/gpu1")

    assert named(result) == {"sim0002/gpu1": ("faulty", "crash"), "fleet": ("untested", "too_few_nodes")}
    assert "sim0002" in result["findings"][1]["reason"]
    assert list(points(result, 0)) == list(points(result, 1)) == [8, 16, 24]
    assert not any("sim0002" in task["nodes"] for task in result["tasks"] if task["stage"] == "models")


@pytest.mark.parametrize("kind", ["crash", "hang"])
def test_the_culprit_of_a_job_is_named_and_not_its_victims(rig, kind):
    result = simulate(rig, 5, model_plan("swin", gpus=[32]), f"{kind}:sim0002/gpu5")

    assert named(result) == {"sim0002": ("faulty", kind)}
    assert result["findings"][0]["reason"].startswith("gpu5 (rank 21)")
    assert points(result)[32]["nodes"] == "sim[0000-0001,0003-0004]"


def test_a_model_that_cannot_fit_is_refused_before_it_starts_with_the_numbers(rig):
    result = simulate(rig, 1, model_plan("llama-7b", gpus=[8]), gpus=1)

    assert named(result) == {"fleet": ("untested", "unsupported")}
    assert "GB" in result["findings"][0]["reason"] and result["tasks"] == []


def test_nodes_that_no_job_took_are_counted_and_a_straggler_has_a_chart(rig):
    rig.collector()
    result = simulate(rig, 3, model_plan("swin", gpus=[16], iterations=20), "slow:sim0001/gpu3")

    assert named(result) == {"sim0001/gpu3": ("warning", "straggler")}
    assert "left 1 node out" in result["summary"]
    series = rig.client().series("last", "scaling", "sim0001/gpu3")
    assert len(series.values) == 20 and min(series.values) > max(series.highs)


def test_a_plan_can_bring_its_own_config(rig):
    config = {"model_type": "llama", "hidden_size": 1024, "intermediate_size": 2048, "num_hidden_layers": 4}
    (rig.folder / "config.json").write_text(
        json.dumps(config | {"num_attention_heads": 8, "vocab_size": 1000})
    )
    plan = '[[stages]]\nworkload = "scaling"\nmodels = [{ config = "config.json" }]\n'

    assert list(points(simulate(rig, 1, plan, gpus=4))) == [1, 2, 4]
    assert "absent.json" in rig.refused("run", "--plan", rig.plan(plan.replace("config.json", "absent.json")))
    forbidden = '[network]\nenvironment = { NCCL_NET_PLUGIN = "evil.so" }\n' + plan
    assert "agent's own environment" in rig.refused("run", "--plan", rig.plan(forbidden))


def test_a_dry_run_starts_nothing_and_a_simulation_teaches_the_estimate_nothing(rig, fleet):
    arguments = ("run", "--cluster", "sim", "--plan", rig.plan(model_plan("swin", gpus=[8, 16, 32])))

    first = rig.json(*arguments, "--dry-run")
    assert [task["devices"] for task in first["tasks"]] == [8, 16, 32]
    assert not first["learned"] and fleet.runs() == []
    rig.json(*arguments)
    second = rig.json(*arguments, "--dry-run")
    assert not second["learned"] and second["estimated_s"] == first["estimated_s"]


def test_the_estimate_grows_when_nodes_are_missing(rig, fleet):
    plan = model_plan("swin", gpus=[8, 24])
    rig.seatrial("cluster", "set", "short", "--hosts", "sim[0000-0002],absent")

    whole, short = (fleet.preview_run(plan, cluster=name).run.estimated_s for name in ("sim", "short"))
    assert short > 1.5 * whole


def test_tasks_run_side_by_side_unless_the_plan_says_otherwise(fleet):
    def overlap(stage):
        run = fleet.start_run(model_plan("swin", gpus=[8, 16], stage=stage), cluster="sim").id
        first, second = wait_ended(fleet, run).tasks
        return second.started_at < first.ended_at

    assert overlap("") and not overlap("one_at_a_time = true")


def test_stopping_and_deleting_tasks(rig, fleet):
    plan = model_plan("swin", gpus=[8, 16, 32], iterations=10_000)
    run = fleet.start_run(plan, cluster="sim").id
    wait_for(lambda: [task.state for task in fleet.run(run).tasks] == ["running", "pending", "pending"])

    rig.seatrial("delete", run, "--task", 2)
    rig.seatrial("stop", run, "--task", 1)
    wait_for(lambda: [task.state for task in fleet.run(run).tasks] == ["stopped", "running"])
    assert fleet.runs()[0].stages[0].state == "running"
    assert "not running" in rig.refused("stop", run, "--task", 1)
    fleet.stop_task(run, 3)

    detail = wait_ended(fleet, run)
    assert (detail.run.stages[0].state, detail.judgement.verdict) == ("stopped", "incomplete")
    assert [finding.kind for finding in detail.judgement.findings] == ["stopped"] * 3


def test_deleting_a_task_takes_it_off_the_dashboard_and_never_improves_the_verdict(rig):
    rig.collector()
    before = simulate(rig, 2, model_plan("swin", gpus=[8, 16], stage="minimum_efficiency = 0.999"))
    assert named(before) == {"fleet": ("warning", "poor_scaling")}
    assert next(rig.client().watch_fleet()).findings == ()  # the simulation is over

    rig.seatrial("delete", "last", "--task", points(before)[16]["task"])

    for after in (rig.json("show"), rig.json("show", "--rule", "robust")):
        assert (after["verdict"], after["findings"]) == ("abnormal", before["findings"])
        assert list(points(after)) == [8] and len(after["tasks"]) == 1
