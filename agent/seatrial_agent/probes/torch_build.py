"""What the installed torch can really do, found by importing it in a child."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from seatrial_agent.probes.child import Child, ChildEnded


@dataclass(frozen=True, slots=True)
class TorchBuild:
    version: str = ""
    cuda: str | None = None  # the toolkit that it was built with
    architectures: Sequence[str] = ()  # "sm_90", "compute_120"; empty unless CUDA started
    import_error: str | None = None
    cuda_error: str | None = None
    hang: str | None = None

    def runs_on(self, compute_capability: str) -> bool:
        """Machine code serves later minor versions of its major one; PTX serves everything later."""
        major, minor = map(int, compute_capability.split("."))
        for name in self.architectures:
            if not (match := re.fullmatch(r"(sm|compute)_(\d+)(\d)([af]?)", name)):
                continue
            built = int(match[2]), int(match[3])
            if match[4] == "a":  # for that architecture alone
                fits = built == (major, minor)
            else:
                portable = match[1] == "compute" and not match[4]
                fits = built <= (major, minor) and (portable or built[0] == major)
            if fits:
                return True
        return False


async def try_torch(gpu_uuids: Sequence[str], timeout_s: float) -> TorchBuild:
    """CUDA is started only where there are cards, and sees only those."""
    child = Child(
        "seatrial_agent.probes.torch_child",
        *(["--cuda"] if gpu_uuids else []),
        environment={"CUDA_VISIBLE_DEVICES": ",".join(gpu_uuids)},
    )
    try:
        return TorchBuild(**await child.receive(timeout_s))
    except TimeoutError:
        return TorchBuild(hang=f"no answer in {timeout_s:g} s while {child.last_remark or 'starting Python'}")
    except ChildEnded as ending:
        return TorchBuild(import_error=f"the process {ending}")
    finally:
        await child.kill()
