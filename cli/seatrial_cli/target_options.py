"""Storage targets from the command line, added to a plan's text so that its run keeps them."""

import json
import os
import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import product

from seatrial_analysis.errors import InputError
from seatrial_cli.plan_files import PlanFile
from seatrial_collector.plans import TARGET_NAME, Plan, parse_plan
from seatrial_workloads.catalogue import STORAGE
from seatrial_workloads.storage.locations import check_location, contains


def lacks_targets(plan_file: PlanFile) -> bool:
    plan = _parsed(plan_file)
    return _tests_storage(plan) and not plan.targets


def with_targets(
    plan_file: PlanFile, shared: Sequence[str], local: Sequence[str], storage_nodes: int | None
) -> tuple[PlanFile, list[str]]:
    """Each is [NAME=]LOCATION. Also gives their locations."""
    if storage_nodes is not None and len(shared) != 1:
        raise InputError(
            "--storage-nodes goes with one --target; for several, or for the plan's own, "
            "put storage_nodes in the plan"
        )
    if not (shared or local):
        return plan_file, []
    plan = _parsed(plan_file)
    if not _tests_storage(plan):
        raise InputError(f"the plan {plan.name} has no storage stage for that target: add --plan storage")
    lines, names, locations = [plan_file.text], set(plan.targets), []
    for kind, texts in (("shared", shared), ("local", local)):
        for number, text in enumerate(texts, 1):
            named = re.fullmatch(f"({TARGET_NAME})=(.*)", text, re.DOTALL)
            name = named[1] if named else kind + f"-{number}" * (number > 1)
            if name in names:
                raise InputError(f"there is already a target {name!r}: write another NAME=LOCATION")
            names.add(name)
            locations.append(_location(named[2] if named else text))
            lines += [
                "",
                f'[targets."{name}"]',
                f"location = {json.dumps(locations[-1], ensure_ascii=False)}",
            ]
            if kind == "local":
                lines.append("local = true")
            elif storage_nodes is not None:
                lines.append(f"storage_nodes = {storage_nodes}")
    for target, own in product(locations[: len(shared)], locations[len(shared) :]):
        if contains(target, own) or contains(own, target):
            raise InputError(
                f"--target {target} and --local-target {own} are the same folder, or one is inside the "
                "other, so the storage would be compared with itself: name each node's own disk"
            )
    plan_file = replace(plan_file, text="\n".join(lines) + "\n")
    _parsed(plan_file)
    return plan_file, locations


def _location(text: str) -> str:
    # By its spelling alone: the mount may be hung, or absent from this machine.
    is_folder = text and "://" not in text and not text.lower().startswith("s3:")
    return check_location(os.path.abspath(os.path.expanduser(text)) if is_folder else text)  # noqa: PTH100, PTH111


def _parsed(plan_file: PlanFile) -> Plan:
    return parse_plan(plan_file.text, plan_file.name, plan_file.files.__getitem__)


def _tests_storage(plan: Plan) -> bool:
    return any(stage.workload in STORAGE for stage in plan.stages)
