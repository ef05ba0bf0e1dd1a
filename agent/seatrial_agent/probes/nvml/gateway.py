"""What NVML's answers mean. It keeps a zero, an unsupported field and a failed call apart."""

from enum import Enum, auto
from typing import Any

import pynvml

from seatrial_agent.probes.nvml.failure import DriverFailure
from seatrial_analysis.inventory import DriverProblem


class Refusal(Enum):
    UNSUPPORTED = auto()
    DENIED = auto()
    FAULT = auto()  # the card says that it is broken
    FAILED = auto()  # anything else: suspect, but no proof


# By number, since an old nvidia-ml-py lacks some of the names.
_REFUSALS = {
    2: Refusal.UNSUPPORTED,  # invalid argument: a sensor or a field that this card or driver does not know
    3: Refusal.UNSUPPORTED,
    6: Refusal.UNSUPPORTED,  # not found
    13: Refusal.UNSUPPORTED,  # function not found
    21: Refusal.UNSUPPORTED,  # no data
    22: Refusal.UNSUPPORTED,  # no ECC on a vGPU
    25: Refusal.UNSUPPORTED,  # argument version mismatch
    26: Refusal.UNSUPPORTED,  # deprecated
    4: Refusal.DENIED,
    17: Refusal.DENIED,  # blocked by the operating system
    8: Refusal.FAULT,  # insufficient power
    11: Refusal.FAULT,  # interrupt issue
    14: Refusal.FAULT,  # corrupted InfoROM
    15: Refusal.FAULT,  # lost
    16: Refusal.FAULT,  # reset required
}
_DRIVER_PROBLEMS = {
    1: (DriverProblem.FAILED, "NVML is no longer initialised"),
    9: (DriverProblem.NOT_LOADED, "the NVIDIA kernel module is not loaded"),
    12: (DriverProblem.NOT_INSTALLED, "libnvidia-ml.so.1 was not found"),
    18: (DriverProblem.VERSION_MISMATCH, "libnvidia-ml.so.1 and the kernel module differ in version"),
}


def refusal_of(code: int) -> Refusal:
    """Raises DriverFailure for a code that concerns the whole driver."""
    if code in _DRIVER_PROBLEMS:
        raise DriverFailure(*_DRIVER_PROBLEMS[code])
    return _REFUSALS.get(code, Refusal.FAILED)


def explain(name: str, code: int) -> str:
    text = str(pynvml.NVMLError(code))
    return text if _REFUSALS.get(code) is Refusal.FAULT else f"{name} failed: {text}"


class Gateway:
    """Makes the calls for one reading of one card, and remembers why any of them gave nothing."""

    def __init__(self) -> None:
        self.refusals: dict[Refusal, str] = {}  # the first of each kind
        self.last_refusal: Refusal | None = None  # None when the last call succeeded

    def call(self, functions: str | tuple[str, ...], *arguments: object) -> Any:
        """The answer of the first function that nvidia-ml-py and the driver both have, or None."""
        for name in (functions,) if isinstance(functions, str) else functions:
            self.last_refusal = None
            function = getattr(pynvml, name, None)
            if function is None:
                self.last_refusal = Refusal.UNSUPPORTED
                continue
            try:
                return function(*arguments)
            except pynvml.NVMLError as error:
                if self.refused(name, error.value) is not Refusal.UNSUPPORTED:
                    break
            except UnicodeDecodeError:  # some drivers return a name that is not text
                self.last_refusal = Refusal.UNSUPPORTED
        return None

    def require(self, function: str) -> Any:
        """For a call without which nothing else works."""
        answer = self.call(function)
        if self.last_refusal is None:
            return answer
        denied = self.last_refusal is Refusal.DENIED
        raise DriverFailure(
            DriverProblem.NO_PERMISSION if denied else DriverProblem.FAILED,
            self.refusals.get(self.last_refusal, f"nvidia-ml-py lacks {function}"),
        )

    @property
    def error(self) -> str | None:
        """What went wrong with the card. An unsupported or a forbidden field is nothing wrong."""
        return self.refusals.get(Refusal.FAULT) or self.refusals.get(Refusal.FAILED)

    def refused(self, name: str, code: int) -> Refusal:
        refusal = self.last_refusal = refusal_of(code)
        if refusal not in self.refusals:
            self.refusals[refusal] = explain(name, code)
        return refusal
