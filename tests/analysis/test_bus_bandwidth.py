from pathlib import Path

import pytest

from seatrial_analysis.links.bus_bandwidth import algbw_gb_s, busbw_gb_s
from seatrial_analysis.wording import size_text

PUBLISHED = Path(__file__).parents[3] / "shared/data/nccl-tests"
LOGS = {
    "all_reduce": "all_reduce.txt",
    "all_gather": "all_gather.txt",
    "reduce_scatter": "reduce_scatter.txt",
    "all_to_all": "nccl_alltoall.log",
}


@pytest.mark.parametrize(
    ("collective", "ranks", "busbw"),
    [
        ("all_reduce", 2, 200),
        ("all_reduce", 8, 350),
        ("all_gather", 4, 150),
        ("reduce_scatter", 5, 160),
        ("all_to_all", 8, 175),
    ],
)
def test_a_gigabyte_in_five_milliseconds_worked_by_hand(collective, ranks, busbw):
    assert algbw_gb_s(10**9, 0.005) == pytest.approx(200)
    assert busbw_gb_s(collective, 10**9, 0.005, ranks) == pytest.approx(busbw)


@pytest.mark.skipif(not PUBLISHED.is_dir(), reason="the published nccl-tests logs are not here")
@pytest.mark.parametrize("collective", LOGS)
def test_every_published_row_follows_from_its_size_and_time(collective):
    lines = (PUBLISHED / LOGS[collective]).read_text().splitlines()
    ranks = sum("Rank" in line and "Pid" in line for line in lines)
    rows = [words for words in map(str.split, lines) if words and words[0].isdecimal()]
    assert ranks in (4, 8) and len(rows) > 20
    for row in rows:
        size = int(row[0])
        for time_us, algbw, busbw, _ in (row[-8:-4], row[-4:]):  # out of place, and in place
            # Both the time and the rates are rounded for print.
            rounding_us = 0.5 * 10 ** -len(time_us.partition(".")[2])
            slow_s, fast_s = ((float(time_us) + sign * rounding_us) / 1e6 for sign in (1, -1))
            assert algbw_gb_s(size, slow_s) - 0.005 <= float(algbw) <= algbw_gb_s(size, fast_s) + 0.005
            low, high = (busbw_gb_s(collective, size, seconds, ranks) for seconds in (slow_s, fast_s))
            assert low - 0.005 <= float(busbw) <= high + 0.005


def test_sizes_are_written_in_binary_units():
    assert [size_text(size) for size in (512, 2**19, 2**30 - 16, 3 * 2**29)] == [
        "512 B",
        "512 KiB",
        "1024 MiB",
        "1.5 GiB",
    ]
