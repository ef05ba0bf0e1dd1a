"""The spellings that `seatrial profile` takes for a card and for a fabric."""

import pytest

from seatrial_analysis.errors import InputError
from seatrial_analysis.gpus import GPUS
from seatrial_cli.profile_options import gpu_named, oversubscription_of


def test_each_card_answers_to_its_own_name():
    assert [gpu_named(name) for name in GPUS] == list(GPUS)


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ("H100 80GB", "NVIDIA H100 80GB HBM3"),
        ("h100 hbm3", "NVIDIA H100 80GB HBM3"),
        ("HGX H100 SXM5 80 GB", "NVIDIA H100 80GB HBM3"),
        ("H200 141GB", "NVIDIA H200"),
        ("L40S PCIe", "NVIDIA L40S"),
        ("RTX4090", "NVIDIA GeForce RTX 4090"),
    ],
)
def test_a_card_is_named_as_in_an_order(text, name):
    assert gpu_named(text) == name


@pytest.mark.parametrize("text", ["H800 PCIe", "H200 NVL", "H100 40GB"])
def test_another_variant_does_not_get_this_ones_peaks(text):
    with pytest.raises(InputError, match="names no known card"):
        gpu_named(text)


def test_oversubscription_is_a_number_or_a_ratio():
    assert [oversubscription_of(text) for text in ("2", "2:1", "3:2")] == [2, 2, 1.5]
    for text in ("1:2", "2:0", "nan", "inf", "two", ""):
        with pytest.raises(InputError, match="give 2 for 2:1"):
            oversubscription_of(text)
