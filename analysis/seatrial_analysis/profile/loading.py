"""What a wait for data shows, and does not show, of the loader and of the storage."""

from seatrial_analysis.profile.steps import JobSteps
from seatrial_analysis.profile.unknowns import mean, ratio, share

_CACHED_SHARE = 0.01  # of the bytes read: where no more was fetched, the storage was hardly read
_HANDOVER_SHARE = 0.10  # of the step; shorter waits are the cost of handing batches over
_LONG_SHARE = 0.25  # of the step; shared cores alone cause shorter waits
_SATURATED_SHARE = 0.8  # of the time, for which loaders compute
_STANDARD_ERRORS = 3  # a wait in a single step is about one of the mean step's


def loader_busy_share(steps: JobSteps) -> float | None:
    return None if steps.loads_in_step else mean(each.loader_busy_share for each in steps.recorded)


def fetched_share(steps: JobSteps) -> float | None:
    """Of the bytes that were read, those that reached the storage."""
    both = [each for each in steps.recorded if each.requested_bytes and each.fetched_bytes is not None]
    return share(
        sum(each.fetched_bytes or 0 for each in both), sum(each.requested_bytes or 0 for each in both)
    )


def fetched_bytes_per_step(steps: JobSteps) -> float | None:
    """By the mean rank."""
    return mean(ratio(each.fetched_bytes, each.steps) for each in steps.recorded)


def reads_storage(steps: JobSteps | None) -> bool | None:
    """False where the page cache served nearly all, and None where that was not counted."""
    fetched = fetched_share(steps) if steps else None
    return None if fetched is None else fetched > _CACHED_SHARE


def loader_sets_pace(steps: JobSteps) -> bool:
    """Only if its workers have no time to spare, or the wait is long and comes in the usual step."""
    wait_s = steps.budget.data_s
    if steps.loads_in_step or wait_s < _HANDOVER_SHARE * steps.step_s:
        return False
    if (loader_busy_share(steps) or 0.0) >= _SATURATED_SHARE:
        return True
    usual_s = mean(each.unprofiled_step_s for each in steps.recorded)
    if steps.step_noise is None or (
        usual_s and usual_s < steps.step_s - steps.budget.checkpoint_s - wait_s / 2
    ):
        return False
    return wait_s >= max(_LONG_SHARE, _STANDARD_ERRORS * steps.step_noise) * steps.step_s
