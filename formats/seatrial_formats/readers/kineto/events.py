"""Keeps the events that matter, as columns of numbers. What events share is kept once."""

import re
from array import array
from enum import IntEnum
from typing import NamedTuple

from seatrial_analysis.profile.operator_costs import COSTED, NEEDS_VALUES
from seatrial_formats.readers.kineto.stream import Arguments, Event

MAX_SIGNATURES = 100_000
OTHER = "(other)"

_MAX_NAME_CHARACTERS = 200
_MAX_SHAPE_BYTES = 2048
_CUDA = 1  # c10's DeviceType, which ROCm builds use too
_NONE = Arguments()


class Role(IntEnum):
    IGNORED = 0
    # On the host.
    OPERATOR = 1
    STEP = 2
    DATA = 3
    CHECKPOINT = 4
    ASKING = 5  # starts a collective, or waits for one
    GLOO = 6
    UPDATE = 7  # the optimizer's annotation
    LAUNCH = 8
    # On a device.
    KERNEL = 9
    NCCL = 10
    TO_DEVICE = 11
    TO_HOST = 12
    MEMORY_WORK = 13  # fills and copies that stay on devices


class Message(NamedTuple):
    """A collective's arguments, as NCCL's backend records them."""

    collective: str
    elements_in: int | None
    elements_out: int | None
    dtype: str | None
    group: str
    group_size: int | None
    group_ranks: bytes
    first_rank: int | None
    rank_stride: int | None


class Signature(NamedTuple):
    role: Role
    name: str
    dims: bytes = b""
    types: bytes = b""
    values: bytes = b""
    message: Message | None = None


OPTIMIZER_STEP = "Optimizer.step#"
_HOST_CATEGORIES = ("cpu_op", "operator", "user_annotation")
_HOST_NAMES = (
    (re.compile(r"ProfilerStep ?#\d{1,15}$"), Role.STEP),
    (re.compile(r"enumerate\(DataLoader\)#|seatrial::data$"), Role.DATA),
    (re.compile(r"seatrial::checkpoint$"), Role.CHECKPOINT),
    (re.compile(r"gloo:"), Role.GLOO),
    (re.compile(r"nccl:|_?c10d(_functional\w*)?::|record_param_comms$"), Role.ASKING),
)
_NCCL_KERNEL = re.compile(r"(void )?(nccl|rccl|msccl)\w*Kernel")


def _role(category: str, name: str) -> Role:
    if category in _HOST_CATEGORIES:
        other = Role.OPERATOR
        if category == "user_annotation":
            other = Role.UPDATE if name.startswith(OPTIMIZER_STEP) else Role.IGNORED
        return next((role for pattern, role in _HOST_NAMES if pattern.match(name)), other)
    if category in ("cuda_runtime", "cuda_driver", "runtime"):
        return Role.LAUNCH if re.search("Launch|Memcpy|Memset", name) else Role.IGNORED
    if category == "kernel":
        return Role.NCCL if _NCCL_KERNEL.match(name) else Role.KERNEL
    if category in ("gpu_memcpy", "memcpy", "gpu_memset", "memset"):
        return Role.TO_DEVICE if "HtoD" in name else Role.TO_HOST if "DtoH" in name else Role.MEMORY_WORK
    return Role.IGNORED  # such as a gpu_user_annotation, which repeats one of the host's


class Columns:
    def __init__(self) -> None:
        self.start_us, self.length_us = array("d"), array("d")
        self.signature = array("i")
        self.lane = array("i")  # an index of `threads` or of `devices`
        self.link = array("q")  # a launch's or a kernel's correlation; an operator's external id


class Events:
    def __init__(self) -> None:
        self.host, self.device = Columns(), Columns()
        self.external_ids, self.copied_bytes = array("q"), array("q")  # beside `device`; -1 is unknown
        self.threads: dict[tuple[int | str | None, int | str | None], int] = {}
        self.devices: dict[int | str | None, int] = {}
        self.peak_bytes: dict[int | str | None, int] = {}
        self.signatures: list[Signature] = []
        self.overflowed = False
        self._numbers: dict[tuple[object, ...], int] = {}
        self._plain: dict[tuple[str, str], tuple[Role, int, bool]] = {}

    def add(self, batch: list[Event]) -> None:
        plain, threads = self._plain, self.threads
        ignored, launch = Role.IGNORED, Role.LAUNCH
        for event in batch:
            args = event.args or _NONE
            if event.ph != "X":
                if args.memory_type == _CUDA and event.name == "[memory]":
                    most = self.peak_bytes.get(args.memory_device, 0)
                    self.peak_bytes[args.memory_device] = max(most, args.allocated_bytes)
                continue
            if event.cat == "python_function" or event.dur < 0:
                continue
            role, number, is_detailed = plain.get((event.cat, event.name)) or self._learn(event)
            if role is ignored:
                continue
            if is_detailed and (args.dims or args.collective):
                number = self._detailed(number, args)
            if role <= launch:
                columns = self.host
                columns.lane.append(threads.setdefault((event.pid, event.tid), len(threads)))
                columns.link.append(args.correlation if role is launch else args.external_id)
            else:
                columns = self.device
                device = event.pid if args.device is None else args.device
                columns.lane.append(self.devices.setdefault(device, len(self.devices)))
                columns.link.append(args.correlation)
                # Some releases put the correlation there, which names no operator.
                self.external_ids.append(0 if args.external_id == args.correlation else args.external_id)
                self.copied_bytes.append(-1 if args.copied_bytes is None else args.copied_bytes)
            columns.start_us.append(event.ts)
            columns.length_us.append(event.dur)
            columns.signature.append(number)

    def _learn(self, event: Event) -> tuple[Role, int, bool]:
        role = _role(event.cat.lower(), event.name)
        name = "" if role in (Role.IGNORED, Role.LAUNCH) else event.name[:_MAX_NAME_CHARACTERS]
        is_full = len(self.signatures) >= 2 * MAX_SIGNATURES and Signature(role, name) not in self._numbers
        if is_full and role is not Role.STEP:
            name, self.overflowed = OTHER, True
        is_detailed = name in COSTED or role in (Role.ASKING, Role.GLOO, Role.NCCL)
        known = role, self._number(Signature(role, name)), is_detailed
        if len(self._plain) < MAX_SIGNATURES:
            self._plain[event.cat, event.name] = known
        return known

    def _detailed(self, plain: int, args: Arguments) -> int:
        role, name = self.signatures[plain][:2]
        dims = bytes(args.dims) if len(args.dims) <= _MAX_SHAPE_BYTES else b""
        values = bytes(args.values) if name in NEEDS_VALUES else b""
        key = (role, name, dims, bytes(args.types), values, _message(args) if args.collective else None)
        if (number := self._numbers.get(key)) is not None:
            return number
        # Names and collectives have room of their own, which many shapes of operators do not use up.
        if len(self.signatures) >= MAX_SIGNATURES * (1 if role is Role.OPERATOR else 2):
            self.overflowed = True
            return plain
        return self._number(Signature(*key))

    def _number(self, signature: Signature) -> int:
        number = self._numbers.setdefault(signature, len(self.signatures))
        if number == len(self.signatures):
            self.signatures.append(signature)
        return number


def _message(args: Arguments) -> Message:
    return Message(
        args.collective or "",
        args.elements_in,
        args.elements_out,
        args.dtype,
        "" if args.group is None else str(args.group),
        args.group_size,
        bytes(args.group_ranks),
        args.first_rank,
        args.rank_stride,
    )
