"""Which of a plan's targets a storage stage tests, and against which."""

from seatrial_analysis.errors import InputError
from seatrial_analysis.storage.evidence import TRAIN, Target
from seatrial_collector.plans import Plan, StagePlan
from seatrial_workloads.catalogue import STORAGE


def check_targets(plan: Plan) -> None:
    """A template has none, so this waits until a plan is run."""
    for stage in plan.stages:
        if stage.workload in STORAGE:
            targets, reference = targets_of(plan, stage)
            for target in targets:
                if reference and reference.location == target.location:
                    raise InputError(
                        f"stage {stage.name}: {target.name} and its reference, {reference.name}, are both "
                        f"{target.location}, so it would be compared with itself"
                    )


def targets_of(plan: Plan, stage: StagePlan) -> tuple[list[Target], Target | None]:
    """By default, all that are shared, against the first local one."""
    known = {name: Target(name, **each.model_dump()) for name, each in plan.targets.items()}
    if not known:
        raise InputError(
            f"stage {stage.name} needs storage to test: give --target FOLDER, "
            "or add a [targets.NAME] table with its location to the plan"
        )
    for name in filter(None, (*(stage.targets or ()), stage.reference)):
        if name not in known:
            raise InputError(f"stage {stage.name}: there is no target {name!r}; there are {', '.join(known)}")
    others = [name for name in known if name != stage.reference] or list(known)
    names = stage.targets or [name for name in others if not known[name].local] or others
    if stage.reference in names:
        raise InputError(f"stage {stage.name}: {stage.reference} cannot be its own reference")
    reference = stage.reference
    if reference is None and stage.workload == TRAIN:
        reference = next((name for name, each in known.items() if each.local and name not in names), None)
    return [known[name] for name in dict.fromkeys(names)], known.get(reference or "")
