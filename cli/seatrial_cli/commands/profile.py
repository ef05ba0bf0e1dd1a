"""`seatrial profile`."""

import math
import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from seatrial_analysis.errors import InputError
from seatrial_analysis.gpus import DTYPES
from seatrial_analysis.profile.questions import MOST_GPUS, Fabric, Questions
from seatrial_cli.commands.analyze import jobs as job
from seatrial_cli.commands.analyze.options import DecimalOption, refuse_repeats
from seatrial_cli.connecting import CollectorOption, connect
from seatrial_cli.output import EXIT_STATUS, JsonOption, tell
from seatrial_proto.versions import RELEASE

_ENDINGS = (".html", ".htm", ".json")


def _count(help: str, least: int = 1) -> Any:
    return typer.Option(metavar="N", min=least, max=MOST_GPUS, help=help)


def _amount(help: str) -> Any:
    def check(option: typer.CallbackParam, value: float | None) -> float | None:
        if value is not None and not (math.isfinite(value) and 1e-9 <= value <= 1e21):
            raise InputError(f"{option.opts[0]} takes a positive number, not {value:g}")
        return value

    return typer.Option(metavar="X", callback=check, help=help)


def profile(
    paths: Annotated[list[str] | None, typer.Argument(metavar="TRACE", help="As --trace.")] = None,
    trace: Annotated[
        list[str] | None,
        typer.Option(metavar="PATH", help="Profiler traces or tables of operations, or their folder."),
    ] = None,
    jobs: Annotated[
        list[str] | None, typer.Option(metavar="FILE", help="sacct's output, or a table of jobs. Repeatable.")
    ] = None,
    run: Annotated[
        str | None, typer.Option("--run", metavar="RUN", help="A run's number, or `last`.")
    ] = None,
    stage: Annotated[str | None, typer.Option(metavar="NAME", help="Only this stage of the run.")] = None,
    since: Annotated[
        str | None, typer.Option(metavar="TIME", help="The fleet's telemetry from then: 7d, or 2026-03-01.")
    ] = None,
    until: Annotated[str | None, typer.Option(metavar="TIME", help="And until then. [default: now]")] = None,
    nodes: Annotated[str | None, typer.Option(metavar="LIST", help="Only these hosts' telemetry.")] = None,
    cluster: Annotated[str | None, typer.Option(metavar="NAME", help="Only this cluster's.")] = None,
    gpu_model: Annotated[
        str | None, typer.Option(metavar="MODEL", help="The card, if the inputs do not say: H100 SXM.")
    ] = None,
    dtype: Annotated[str | None, typer.Option(metavar="|".join(DTYPES), help="Whose peak counts.")] = None,
    samples_per_step: Annotated[float | None, _amount("Of the whole job.")] = None,
    model_flops_per_sample: Annotated[float | None, _amount("Forward and backward, for MFU.")] = None,
    tensor_parallel: Annotated[int | None, _count("The traced job's degree. [default: inferred]")] = None,
    pipeline_parallel: Annotated[int | None, _count("Its pipeline's stages. [default: inferred]")] = None,
    target_gpus: Annotated[int | None, _count("The scale to predict for.")] = None,
    target_throughput: Annotated[float | None, _amount("Size for so many samples a second.")] = None,
    target_wait: job.TargetWaitOption = None,
    wait_percentile: job.WaitPercentileOption = 95,
    cluster_gpus: job.ClusterGpusOption = None,
    domain_gpus: Annotated[int | None, _count("The fabric: GPUs that share NVLink. [default: 8]")] = None,
    rails: Annotated[int | None, _count("Its rails; 0 for none. [default: one a GPU of a node]", 0)] = None,
    domains_per_leaf: Annotated[int | None, _count("That one leaf switch joins. [default: 32]")] = None,
    oversubscription: Annotated[
        str | None, typer.Option(metavar="X", help="Of the leaves' uplinks: 2, or 2:1.")
    ] = None,
    link_gbit: Annotated[float | None, _amount("Each GPU's network port, in Gbit/s.")] = None,
    gpus: job.GpusOption = None,
    duration: job.DurationOption = None,
    submit: job.SubmitOption = None,
    start: job.StartOption = None,
    end: job.EndOption = None,
    state: job.StateOption = None,
    time_unit: job.TimeUnitOption = None,
    duration_unit: job.DurationUnitOption = None,
    decimal: DecimalOption = None,
    output: Annotated[
        list[str] | None,
        typer.Option(
            "--output", "-o", metavar="FILE", help="Also write .html, or .json: a baseline. Repeatable."
        ),
    ] = None,
    collector: CollectorOption = None,
    json: JsonOption = False,
) -> None:
    """Profile a workload, and size a cluster for it.

    It gives the bottlenecks, the cluster that the workload needs, and how it suits a fabric.
    Give any of its traces, its job history, a run, and a span of the fleet's telemetry.
    Exit status: 0 pass, 1 a straggler, 2 wrong usage or input, 3 a question could not be answered.

    
    Example:
      seatrial profile traces/ --jobs sacct.txt --target-gpus 512 --target-wait 30m --output profile.html
      seatrial profile --since 7d --nodes 'gpu[001-064]'
    """
    from seatrial_analysis.hostlists import expand
    from seatrial_analysis.profile.assembly import make_profile
    from seatrial_analysis.profile.inputs import Inputs
    from seatrial_cli.profile_options import gpu_named, moment_at, oversubscription_of
    from seatrial_cli.profile_view import print_profile
    from seatrial_cli.trace_files import read_steps
    from seatrial_formats.baselines import render_profile
    from seatrial_formats.readers.jobs.history import JobColumns, read_jobs
    from seatrial_formats.reports import profile_report
    from seatrial_formats.saving import save

    traces, jobs = [*(paths or ()), *(trace or ())], jobs or []
    columns = (gpus, duration, submit, start, end, state, time_unit, duration_unit)
    for given, needed, message in (
        (stage, run, "--stage goes with --run"),
        (until or nodes or cluster, since, "--until, --nodes and --cluster choose telemetry: add --since"),
        (
            tensor_parallel or pipeline_parallel,
            traces,
            "--tensor-parallel and --pipeline-parallel describe a traced job: add its traces",
        ),
        (any(columns), jobs, "--gpus and the like name columns of --jobs; for a scale, give --target-gpus"),
        (decimal, traces or jobs, "--decimal is for tables: give --jobs, or a table of operations"),
        (
            True,
            traces or jobs or run or since,
            "give traces, --jobs, --run or --since: see `seatrial profile --help`",
        ),
    ):
        if given and not needed:
            raise InputError(message)
    if dtype is not None and dtype.lower() not in DTYPES:
        raise InputError(f"--dtype is one of {', '.join(DTYPES)}, not {dtype[:40]!r}")
    refuse_repeats([*jobs, *(each for each in traces if each == "-")])
    _check_outputs(output or [], [*traces, *jobs])
    described: dict[str, Any] = {
        "domain_gpus": domain_gpus,
        "rails": rails,
        "domains_per_leaf": domains_per_leaf,
        "oversubscription": None if oversubscription is None else oversubscription_of(oversubscription),
        "link_gbit_s": link_gbit,
    }
    described = {name: value for name, value in described.items() if value is not None}
    questions = Questions(
        gpu_model=None if gpu_model is None else gpu_named(gpu_model),
        dtype=dtype and dtype.lower(),
        samples_per_step=samples_per_step,
        model_flops_per_sample=model_flops_per_sample,
        tensor_parallel=tensor_parallel,
        pipeline_parallel=pipeline_parallel,
        cluster_gpus=cluster_gpus,
        target_gpus=target_gpus,
        target_throughput=target_throughput,
        target_wait_s=job.target_wait_s(target_wait),
        wait_percentile=wait_percentile,
        fabric=Fabric(**described) if described else None,
    )
    of_run = of_span = None
    if run or since:
        since_at, until_at = moment_at(since or "now", "--since"), moment_at(until or "now", "--until")
        if since and since_at >= until_at:
            raise InputError(f"--since {since} is not before {until or 'now'}")
        with connect(collector) as client:
            of_run = client.usage(run=run, stage=stage) if run else None
            if since:
                names = expand(nodes) if nodes is not None else []
                of_span = client.usage(nodes=names, cluster=cluster, since_at=since_at, until_at=until_at)
    history = read_jobs(jobs, JobColumns(*columns, decimal)) if jobs else None
    steps = read_steps(traces, decimal) if traces else None
    result = make_profile(Inputs(questions, history, steps, of_run, of_span))
    for path in output or ():
        render = render_profile if path.lower().endswith(".json") else profile_report.render
        save(path, render(result, RELEASE))
    if json:
        sys.stdout.write(render_profile(result, RELEASE))
    else:
        print_profile(result)
    for path in output or ():
        tell(f"Wrote {path}.")
    raise typer.Exit(EXIT_STATUS[result.verdict])


def _check_outputs(outputs: list[str], inputs: list[str]) -> None:
    from seatrial_formats.baselines import is_profile
    from seatrial_formats.saving import check_writable

    for path in outputs:
        if not path.lower().endswith(_ENDINGS):
            raise InputError(f"the ending of {path!r} names no format: use .html or .json")
        check_writable(path)
        if any(Path(each).exists() and Path(path).exists() and Path(path).samefile(each) for each in inputs):
            raise InputError(f"{path} is one of the inputs: name another file for --output")
        # `--output traces/*.json`, or a slip of the finger, must not cost a trace.
        if path.lower().endswith(".json") and Path(path).is_file() and not is_profile(path):
            raise InputError(f"{path} is already there, and is no profile: name another file for --output")
