"""A storage run that a profile may size from."""

from dataclasses import replace

from tests.profiles import fed


def sized(most_gpus, gb_s):
    (result,) = fed(most_gpus, gb_s)
    return (replace(result, knee=replace(result.knee, gpus_per_storage_node=most_gpus / 4)),)
