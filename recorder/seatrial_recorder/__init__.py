"""Records a window of a training loop's steps, for `seatrial profile`."""

from seatrial_recorder.recorder import Recorder

__all__ = ["Recorder"]
