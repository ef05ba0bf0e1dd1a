"""What a trace says of its rank, beside the events."""

from dataclasses import dataclass, fields
from typing import Annotated, Any

import msgspec
from msgspec import Meta

from seatrial_analysis.errors import InputError
from seatrial_analysis.profile.steps import Recorded

RECORDER_FORMAT = 1
MAX_RANKS = 1 << 20

_Rank = Annotated[int, Meta(ge=0, lt=MAX_RANKS)]
_Size = Annotated[int, Meta(ge=1, le=MAX_RANKS)]


class Group(msgspec.Struct):
    pg_name: str | int | None = None
    pg_desc: Any = None
    pg_size: _Rank | None = None
    ranks: list[int] | str | None = None  # text where torch cut a long list short


class Device(msgspec.Struct, rename="camel"):
    id: int = 0
    name: str | None = None
    total_global_mem: Annotated[int, Meta(ge=0, lt=1 << 62)] | None = None


class _Distributed(msgspec.Struct):
    backend: str | None = None
    rank: _Rank | None = None
    world_size: _Size | None = None
    pg_config: list[Group] | dict[str, Any] | None = None  # early releases wrote a map, without ranks


class _Identity(msgspec.Struct):
    format: Annotated[int, Meta(ge=1)]
    rank: _Rank | None = None
    world_size: _Size | None = None
    host: str | None = None
    device_model: str | None = None


class _Top(msgspec.Struct, rename="camel"):
    distributed_info: _Distributed | None = None
    device_properties: list[Device] | None = None
    host: str | None = msgspec.field(name="host_name", default=None)


@dataclass(frozen=True, slots=True)
class Header:
    rank: int | None
    world_size: int | None
    backend: str
    groups: list[Group]
    devices: dict[int, Device]
    host: str | None
    device_model: str | None
    recorded: Recorded | None


def read_header(keys: dict[str, Any], name: str) -> Header:
    try:
        top = msgspec.convert(keys, _Top, strict=False)
    except msgspec.ValidationError as error:
        raise InputError(f"{name}: the trace's header is damaged ({error})") from error
    job = top.distributed_info or _Distributed()
    own, recorded = _recording(keys["seatrial"], name) if "seatrial" in keys else (_Identity(1), None)
    rank = own.rank if job.rank is None else job.rank
    world_size = job.world_size or own.world_size
    if rank is not None and world_size and rank >= world_size:
        raise InputError(f"{name}: the trace's header is damaged (rank {rank} in a job of {world_size})")
    return Header(
        rank=rank,
        world_size=world_size,
        backend=job.backend or "",
        groups=job.pg_config if isinstance(job.pg_config, list) else [],
        devices={device.id: device for device in top.device_properties or ()},
        host=own.host or top.host,
        device_model=own.device_model,
        recorded=recorded,
    )


def _recording(value: Any, name: str) -> tuple[_Identity, Recorded]:
    version = value.get("format") if isinstance(value, dict) else None
    if isinstance(version, int) and version > RECORDER_FORMAT:
        raise InputError(
            f"{name}: it was recorded in format {version}, and this Seatrial reads format "
            f"{RECORDER_FORMAT}; upgrade Seatrial"
        )
    damaged = f'{name}: the recorder\'s key "seatrial" is damaged'
    try:
        identity, recorded = msgspec.convert(value, _Identity), msgspec.convert(value, Recorded)
    except msgspec.ValidationError as error:
        raise InputError(f"{damaged} ({error})") from error
    for each in fields(recorded):
        figure = getattr(recorded, each.name)
        if figure is not None and not 0 <= figure < 1e30:
            raise InputError(f"{damaged} ({each.name} is {figure})")
    return identity, recorded
