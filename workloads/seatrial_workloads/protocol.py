"""What an agent and its workers say to each other: one JSON object a line.

The agent starts `python -m seatrial_workloads.worker` and writes a `Spec` to its standard input,
later `Go`, and last `Release`. The worker writes events to its standard output, and all else to
standard error. It ends at once when its standard input closes.

    Loaded -> Alive... -> Warm -> Alive... -> (Go) -> Iteration... -> Finished -> Alive... -> (Release)

A job over many nodes meets first. Only rank 0 sends `Hosting`, and `Meet` may be sent early.

    Imported -> Hosting -> (Meet) -> Loaded -> ...

Ranks that work together also send a `Pulse` each second, from when their libraries are imported.
`Failed` may come at any point, and is the last word.
"""

import json
from dataclasses import asdict, dataclass, field
from typing import Any

MANY_NODES = "tcp"  # as a `Spec.rendezvous`


@dataclass(frozen=True, slots=True)
class Spec:
    workload: str
    settings: dict[str, Any]  # as the catalogue resolved them
    device_kind: str
    device_uuid: str
    cores: list[int]  # of a CPU device
    rank: int = 0
    world_size: int = 1
    local_rank: int = 0
    local_world_size: int = 1
    rendezvous: str = ""  # for ranks that work together: a file:// address on one node, or MANY_NODES
    stall_timeout_s: float = 120.0  # the agent's; a collective's own timeout must be longer
    interface: str = ""  # for MANY_NODES; by default, the one that leads to rank 0
    environment: dict[str, str] = field(default_factory=dict)  # as `network.check_environment` allows
    # The job's cards on this node, in one order for all its ranks. CUDA sees these, or else only ours.
    local_uuids: list[str] = field(default_factory=list)
    # For storage. These come from the agent's own configuration, never from the collector.
    storage_place: str = ""  # the subfolder or prefix that the worker creates, and the agent removes
    storage_root: str = ""  # the allowed folder or bucket, which no link may lead out of
    storage_profile: str = ""  # of the node's AWS configuration


@dataclass(frozen=True, slots=True)
class Meet:
    """Where rank 0 listens. Give an address: a node's own name often resolves to its loopback."""

    host: str
    port: int


@dataclass(frozen=True, slots=True)
class Go:
    """Start measuring. Peers get the same count."""

    steps_per_iteration: int


@dataclass(frozen=True, slots=True)
class Release:
    """The whole node has finished: drop the load and exit."""


@dataclass(frozen=True, slots=True)
class Imported:
    """The libraries are imported, and the rank waits for `Meet`."""


@dataclass(frozen=True, slots=True)
class Hosting:
    port: int
    address: str  # of `Spec.interface`; empty when rank 0 listens on all


@dataclass(frozen=True, slots=True)
class Pulse:
    """The process runs, which is no sign of progress.

    All ranks of a job pass the same points. When they stall, the one that the others wait for has
    the lowest position, or sends no pulse.
    """

    position: int  # how many points the device has passed
    computing: bool = False  # else it may itself be waiting, for a peer or a broken link


@dataclass(frozen=True, slots=True)
class Loaded:
    """The libraries are imported, and the team has joined. A silence before this is not the hardware's."""


@dataclass(frozen=True, slots=True)
class Alive:
    """Unmeasured work completed on the device. Sent about once a second."""


@dataclass(frozen=True, slots=True)
class Warm:
    """Ready to measure. The load is held until `Go`."""

    step_seconds: float


@dataclass(frozen=True, slots=True)
class Iteration:
    value: float  # in the workload's unit; for ranks that work together, the whole job's figure
    seconds: float
    ended_at_s: float  # time.monotonic()
    compute_seconds: float | None = None  # this rank's own work, without its wait for the others


@dataclass(frozen=True, slots=True)
class Finished:
    """All iterations are sent. The load is held until `Release`."""

    details: dict[str, str] = field(default_factory=dict)
    figures: dict[str, float] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class Failed:
    ending: str  # an `Ending`
    message: str
    details: dict[str, str] = field(default_factory=dict)


Command = Spec | Meet | Go | Release
Event = Imported | Hosting | Pulse | Loaded | Alive | Warm | Iteration | Finished | Failed
_TYPES = {kind.__name__: kind for kind in (*Command.__args__, *Event.__args__)}


def encode(message: Command | Event) -> bytes:
    return json.dumps({"type": type(message).__name__, **asdict(message)}).encode() + b"\n"


def decode(line: bytes) -> Command | Event:
    """Raises ValueError for a line that is no message."""
    try:
        fields = json.loads(line)
        message: Command | Event = _TYPES[fields.pop("type")](**fields)
    except (AttributeError, KeyError, TypeError) as error:
        raise ValueError(f"not a worker message: {line[:80]!r}") from error
    return message
