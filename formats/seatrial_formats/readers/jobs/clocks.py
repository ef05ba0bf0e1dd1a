"""Local time, for a job history: the hour of the day wants it, and a replay is misled by it."""

import time

import numpy as np

from seatrial_analysis.profile.history import Floats

_HOUR_S, _DAY_S = 3600, 86_400
_LONGEST_DAYS = 400  # any year has such a night
# The weeks whose Sunday puts clocks back: in Europe, North America, and the southern hemisphere.
_WEEKS = (("10-25", "11-07"), ("04-01", "04-07"))


def local_offsets_s(moments_s: Floats) -> tuple[Floats, str]:
    """What this machine's zone adds to each moment, and the zone's names."""
    known = np.isfinite(moments_s)
    hours, hour_of = np.unique(moments_s[known] // _HOUR_S, return_inverse=True)
    local = [time.localtime(hour * _HOUR_S) for hour in hours.tolist()]
    offsets_s = np.zeros(len(moments_s))
    offsets_s[known] = np.array([each.tm_gmtoff for each in local])[hour_of]
    return offsets_s, " and ".join(dict.fromkeys(each.tm_zone for each in local))


def may_cross_clock_change(starts_s: Floats, durations_s: Floats) -> bool:
    known = np.isfinite(starts_s + durations_s)
    if not known.any():
        return False
    first, last = int(starts_s[known].min() // _DAY_S), int((starts_s + durations_s)[known].max() // _DAY_S)
    days = np.arange(first, min(last, first + _LONGEST_DAYS) + 1).astype("datetime64[D]")
    sundays = days[np.is_busday(days, weekmask="Sun")]
    return any(start <= str(day)[-5:] <= end for day in sundays for start, end in _WEEKS)
