"""Plans: TOML text in, checked stages out."""

import difflib
import json
import re
import tomllib
from collections.abc import Callable
from importlib.resources import files
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError, field_validator
from pydantic_core import ErrorDetails

from seatrial_analysis.errors import InputError
from seatrial_analysis.hostlists import MAX_HOSTS
from seatrial_analysis.stats.outliers import Rule
from seatrial_analysis.storage.evidence import CHECKPOINT, READ, TRAIN
from seatrial_workloads.catalogue import LINKS, SCALING, STORAGE, WORKLOADS
from seatrial_workloads.network import check_environment, check_interface
from seatrial_workloads.storage.locations import check_location
from seatrial_workloads.storage.workload import OF_A_TRIAL

FORMAT_VERSION = 1
MAX_PLAN_BYTES = 256 << 10
MAX_STAGES = 100
MAX_MODELS = 32
MAX_COUNTS = 32
MAX_TARGETS = 16
TARGET_NAME = "[A-Za-z0-9][A-Za-z0-9_.-]{0,63}"
# The keys of a stage that only some workloads take.
_OWNERS = {
    **dict.fromkeys(("models", "one_at_a_time", "minimum_efficiency"), (SCALING.name,)),
    "gpus": (SCALING.name, TRAIN),
    **dict.fromkeys(("pairs", "oversubscription"), (LINKS.name,)),
    "targets": (READ, CHECKPOINT, TRAIN),
    **dict.fromkeys(("reference", "tolerance", "needed_gpus"), (TRAIN,)),
}
DeviceCount = Annotated[int, Field(ge=1, le=65_536)]
Price = Annotated[float, Field(ge=0, le=1e9)]
_TEMPLATES = files("seatrial_collector") / "templates"
_SLIPS = {
    "[“”„\u2018\u2019]": "it has curly quotes, where TOML needs straight ones",
    "[\u00a0\u202f\u3000]": "it has a no-break space, as text from a web page does: type a plain one",
    r"^\s*```": "remove the lines of ``` round the plan",
    r"=\s*\d+,\d": "write numbers with no comma, such as 5000 or 0.5",
    r"^\s*\w+\s*=\s*[A-Za-z]": "text goes in double quotes",
}


def _printable(name: str) -> str:
    if not name.strip() or not name.isprintable():
        raise ValueError("should be one line of visible text")
    return name


Name = Annotated[str, Field(min_length=1, max_length=128), AfterValidator(_printable)]


class _Table(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, frozen=True, allow_inf_nan=False)


class StagePlan(_Table):
    name: Name
    workload: Name
    parameters: dict[str, Any] = {}
    nodes: Annotated[int, Field(ge=1, le=MAX_HOSTS)] | None = None  # None: all
    minimum: Annotated[float, Field(ge=0)] | None = None
    ramp_seconds: Annotated[float, Field(ge=0, le=3600)] | None = None
    hang_timeout_seconds: Annotated[float, Field(ge=1, le=86_400)] = 120.0
    # Of a model stage. A model is a name, or a table of its own parameters.
    models: Annotated[list[dict[str, Any]], Field(min_length=1, max_length=MAX_MODELS)] | None = None
    gpus: Annotated[list[DeviceCount], Field(min_length=1, max_length=MAX_COUNTS)] | None = None
    one_at_a_time: bool = False
    minimum_efficiency: Annotated[float, Field(gt=0, le=1)] | None = None
    # Of a link stage.
    pairs: Literal["disjoint", "all"] | None = None
    oversubscription: Annotated[float, Field(ge=1, le=1000)] | None = None
    # Of a storage stage, with `gpus`.
    targets: Annotated[list[Name], Field(min_length=1, max_length=MAX_TARGETS)] | None = None
    reference: Annotated[str, Field(max_length=128)] | None = None  # empty: none, whatever is local
    tolerance: Annotated[float, Field(gt=0, le=0.5)] | None = None
    needed_gpus: Annotated[int, Field(ge=1, le=10_000_000)] | None = None

    def model_parameters(self) -> list[dict[str, Any]]:
        return [self.parameters | own for own in self.models or [{}]]

    def model_name(self, index: int) -> str:
        parameters = self.model_parameters()[index]
        return str(
            parameters.get("model", "the plan's own config" if "config" in parameters else "the model")
        )

    @field_validator("models", mode="before")
    @classmethod
    def _names_as_tables(cls, value: object) -> object:
        items = [value] if isinstance(value, str) else value
        return (
            [{"model": each} if isinstance(each, str) else each for each in items]
            if isinstance(items, list)
            else items
        )

    @field_validator("gpus", mode="before")
    @classmethod
    def _one_count(cls, value: object) -> object:
        return [value] if isinstance(value, int) else value

    @field_validator("targets", mode="before")
    @classmethod
    def _one_target(cls, value: object) -> object:
        return [value] if isinstance(value, str) else value

    @field_validator("nodes", mode="before")
    @classmethod
    def _all_nodes(cls, value: object) -> object:
        if isinstance(value, str):
            if value.lower() != "all":
                raise ValueError('should be a number or "all"; choose nodes by name with --nodes')
            return None
        return value


class NetworkPlan(_Table):
    interface: str = ""
    environment: dict[str, Any] = {}

    @property
    def chooses_sockets(self) -> bool:
        variables = self.environment
        return bool(
            variables.get("NCCL_IB_DISABLE") == "1" or variables.get("NCCL_NET", "").lower() == "socket"
        )

    @field_validator("interface")
    @classmethod
    def _is_an_interface(cls, name: str) -> str:
        return check_interface(name)

    @field_validator("environment")
    @classmethod
    def _only_tuning(cls, variables: dict[str, Any]) -> dict[str, str]:
        return check_environment(variables)


class PricesPlan(_Table):
    currency: Annotated[str, Field(min_length=1, max_length=16)] | None = None
    gpu_hour: Price | None = None
    kwh: Price | None = None
    co2_kg_per_kwh: Price | None = None


class TargetPlan(_Table):
    location: str
    storage_nodes: Annotated[int, Field(ge=1, le=1_000_000)] | None = None
    local: bool = False


class Plan(_Table):
    format: Annotated[int, Field(ge=1)] = FORMAT_VERSION
    name: Name
    description: Annotated[str, Field(max_length=2000)] = ""
    rule: Annotated[Rule, Field(strict=False)] = Rule.ROBUST
    stages: Annotated[list[StagePlan], Field(min_length=1, max_length=MAX_STAGES)]
    network: NetworkPlan = NetworkPlan()
    prices: PricesPlan = PricesPlan()
    targets: Annotated[dict[str, TargetPlan], Field(max_length=MAX_TARGETS)] = {}

    @field_validator("rule", mode="before")
    @classmethod
    def _any_case(cls, value: object) -> object:
        return value.lower() if isinstance(value, str) else value


def template_names() -> list[str]:
    return sorted(entry.name.removesuffix(".toml") for entry in _TEMPLATES.iterdir())


def template_text(name: str) -> str:
    if name not in template_names():
        raise InputError(f"there is no template {name!r}: choose from {', '.join(template_names())}")
    return (_TEMPLATES / f"{name}.toml").read_text(encoding="utf-8")


def parse_rule(name: str) -> Rule:
    try:
        return Rule(name.lower())
    except ValueError:
        raise InputError(f"there is no rule {name[:80]!r}: choose from {', '.join(Rule)}") from None


def _no_files(name: str) -> str:
    raise InputError(f"the file {name[:200]!r} did not come with the plan")


def parse_plan(text: str, default_name: str, read_file: Callable[[str], str] = _no_files) -> Plan:
    """`read_file` gives the text of a config.json that the plan names."""
    if len(text.encode(errors="replace")) > MAX_PLAN_BYTES:
        raise InputError(f"a plan has at most {MAX_PLAN_BYTES >> 10} KiB")
    try:
        document = tomllib.loads(text.removeprefix("\ufeff"))
    except (ValueError, RecursionError) as error:
        raise InputError(f"not valid TOML: {error}{_slip(text, str(error))}") from None
    if isinstance(version := document.get("format"), int) and version > FORMAT_VERSION:
        raise InputError(f"its format is {version}, and this release reads up to {FORMAT_VERSION}: upgrade")
    document.setdefault("name", "".join(filter(str.isprintable, default_name)).strip()[:128] or "custom")
    _name_stages(document.get("stages"))
    _check_targets(document.get("targets", {}))
    try:
        plan = Plan.model_validate(document)
    except ValidationError as error:
        # A misspelt key also leaves the right one missing. The spelling is the cause.
        problem = min(error.errors(), key=lambda each: each["type"] != "extra_forbidden")
        raise InputError(_describe(problem)) from None
    _check_stages(plan, read_file)
    return plan


def _slip(text: str, error: str) -> str:
    """What is probably wrong with the line that the parser stopped at."""
    lines = text.split("\n")
    place = re.search(r"at line (\d+), column \d+\)$", error)
    line = lines[int(place[1]) - 1] if place else lines[-1]
    return next((f"; {hint}" for pattern, hint in _SLIPS.items() if re.search(pattern, line)), "")


def _name_stages(stages: object) -> None:
    """A stage with no name takes its workload's."""
    seen: list[str] = []
    for stage in stages[:MAX_STAGES] if isinstance(stages, list) else ():
        if isinstance(stage, dict) and "name" not in stage:
            workload = stage.get("workload")
            if not (isinstance(workload, str) and workload in WORKLOADS):
                workload = "unnamed"
            seen.append(workload)
            repeat = seen.count(workload)
            stage["name"] = workload if repeat == 1 else f"{workload}-{repeat}"


def _check_targets(targets: object) -> None:
    """Before pydantic, whose messages would repeat a secret that someone put there."""
    if not isinstance(targets, dict) or not all(isinstance(each, dict) for each in targets.values()):
        raise InputError("each storage target goes under a heading of its own, such as [targets.shared]")
    for name, target in list(targets.items())[:MAX_TARGETS]:
        if not re.fullmatch(TARGET_NAME, name):
            raise InputError(f"target {name[:80]!r}: a name has up to 64 letters, digits, dots and dashes")
        if strays := [key for key in target if re.search("key|secret|token|passw|endpoint", key, re.I)]:
            raise InputError(
                f"target {name}: remove {strays[0][:80]!r}, since endpoints and credentials come from "
                "each node's own AWS configuration"
            )
        if isinstance(target.get("location"), str):
            try:
                target["location"] = check_location(target["location"])
            except InputError as error:
                raise InputError(f"target {name}: {error}") from None
            if target.get("local") is True and target["location"].startswith("s3://"):
                raise InputError(f"target {name}: a bucket is not local")


def _check_stages(plan: Plan, read_file: Callable[[str], str]) -> None:
    names = [stage.name for stage in plan.stages]
    for number, stage in enumerate(plan.stages, 1):
        where = f"stage {number} ({stage.name})"
        if stage.name in names[: number - 1]:
            raise InputError(f"{where}: an earlier stage has the same name")
        if stage.workload not in WORKLOADS:
            known = ", ".join(WORKLOADS)
            raise InputError(f"{where}: there is no workload {stage.workload!r}; choose from {known}")
        own = WORKLOADS[stage.workload].parameters.model_fields
        if strays := [key for key in stage.parameters if key in StagePlan.model_fields and key not in own]:
            raise InputError(f"{where}: move {strays[0]} above the [stages.parameters] line")
        try:
            _check_stage(stage, read_file)
        except InputError as error:
            raise InputError(f"{where}: {error}") from None


def _check_stage(stage: StagePlan, read_file: Callable[[str], str]) -> None:
    workload = WORKLOADS[stage.workload]
    for key, owners in _OWNERS.items():
        if getattr(stage, key) and workload.name not in owners:
            raise InputError(f"{key} is for a stage whose workload is {' or '.join(map(repr, owners))}")
    if workload.name in STORAGE:
        if strays := [key for key in OF_A_TRIAL if key in stage.parameters]:
            hint = "; a location goes under [targets.NAME]" * (strays[0] == "location")
            hint += "; did you mean 'modes'?" * (strays[0] == "mode" and workload.name != CHECKPOINT)
            raise InputError(f"{workload.name} has no parameter {strays[0]!r}{hint}")
        if stage.ramp_seconds is not None:
            raise InputError("a storage stage takes no ramp_seconds")
        if workload.name == TRAIN and stage.minimum is not None:
            raise InputError(f"{TRAIN} takes needed_gpus, but no minimum")
    if workload is SCALING and (stage.minimum is not None or stage.ramp_seconds is not None):
        raise InputError("a model stage takes minimum_efficiency, but no minimum or ramp_seconds")
    if workload is LINKS and stage.nodes == 1:
        raise InputError("links are tested between nodes, so it needs at least two")
    for parameters in (stage.parameters, *(stage.models or ())):
        if isinstance(name := parameters.get("config"), str):
            try:
                parameters["config"] = json.loads(read_file(name))
            except (ValueError, RecursionError) as error:
                raise InputError(f"{name[:200]} is not valid JSON: {error}") from None
    for parameters in stage.model_parameters():
        workload.check(parameters)


def _describe(problem: ErrorDetails) -> str:
    path = list(problem["loc"])
    in_stage = len(path) > 1 and path[0] == "stages" and isinstance(path[1], int)
    where = f"stage {int(path[1]) + 1}: " if in_stage else ""
    key = ".".join(map(str, path[2:] if in_stage else path))[:80]
    if problem["type"] == "extra_forbidden":
        tables: dict[object, type[_Table]] = {
            "stages": StagePlan,
            "network": NetworkPlan,
            "prices": PricesPlan,
            "targets": TargetPlan,
        }
        known, key = list((tables[path[0]] if len(path) > 1 else Plan).model_fields), str(path[-1])[:80]
        if close := difflib.get_close_matches(key.lower(), known, n=1, cutoff=0.75):
            return f"{where}unknown key {key!r}; did you mean {close[0]!r}?"
        hint = " (a workload's parameters go under [stages.parameters])" if in_stage else ""
        return f"{where}unknown key {key!r}; the keys are {', '.join(known)}{hint}"
    if key == "stages":
        return f"it needs 1 to {MAX_STAGES} stages, each under a [[stages]] heading"
    if problem["type"] == "missing":
        return f"{where}{key} is missing"
    message = problem["msg"].removeprefix("Input ").removeprefix("String ").removeprefix("Value error, ")
    if problem["type"] in ("int_type", "float_type") and isinstance(problem["input"], str):
        message += ", with no quotes round it"
    return f"{where}{key or 'it'} {message} (found {repr(problem['input'])[:60]})"
