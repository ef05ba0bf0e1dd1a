"""Which devices the slow links of a node point to."""

import numpy as np
from numpy.typing import NDArray

Mask = NDArray[np.bool_]

_STRAY_SHARE = 0.25  # of the other pairs: with more of them slow, no device stands out


def blame_devices(slow: Mask) -> list[int]:
    """Given `slow[source, target]`: those that are slow with most others, where nothing shared may be."""
    pairs, devices = slow | slow.T, len(slow)
    suspects = np.flatnonzero(2 * pairs.sum(axis=1) > devices - 1)
    # Two that are fast with each other lie behind one bridge or socket, or are a culprit's victims.
    culprits = [each for each in suspects.tolist() if pairs[each, suspects].sum() == len(suspects) - 1]
    others = np.delete(np.delete(pairs, culprits, axis=0), culprits, axis=1)
    stands_out = others.sum() <= _STRAY_SHARE * len(others) * (len(others) - 1)
    return culprits if 2 * len(culprits) <= devices and len(others) > 1 and stands_out else []
