"""One card's poll: its sample, and its vitals when they are due."""

import time
from ctypes import c_int

from seatrial_agent.probes.nvml.gateway import Gateway, Refusal
from seatrial_agent.probes.nvml.prepared import Call, Line
from seatrial_agent.probes.nvml.sample_reader import SampleReader
from seatrial_agent.probes.nvml.vitals_reader import VitalsReader

_ASK_AGAIN_AFTER_S = 60.0


class Poll:
    def __init__(self, handle: object) -> None:
        line = self._line = Line(handle)
        major = Call(line, "CudaComputeCapability", into=(c_int(), c_int()))
        self._sample = SampleReader(line, major)
        self._vitals = VitalsReader(line, major)
        self._ask_again_at_s = time.monotonic() + _ASK_AGAIN_AFTER_S

    def read(self, uuid: str | None, *, with_vitals: bool) -> tuple[list[object], dict[str, object] | None]:
        line = self._line
        if (now_s := time.monotonic()) >= self._ask_again_at_s:
            line.epoch += 1
            self._ask_again_at_s = now_s + _ASK_AGAIN_AFTER_S
        line.gateway = Gateway()
        sample = self._sample.read(uuid)
        # Vitals come second, so that one of them that fails does not pass for a broken card.
        is_out = Refusal.FAULT in line.gateway.refusals or (
            line.gateway.error and self._sample.core_c is None
        )
        if not with_vitals or is_out:
            return sample, None
        return sample, self._vitals.read(self._sample.core_c, self._sample.failures())
