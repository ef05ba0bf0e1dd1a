"""Each fault once. benchmarks/faults.py does the same for hundreds."""

import random
from contextlib import closing

import pytest

from tests.faults.faults import FAULTS, is_possible, try_fault
from tests.faults.site import Site


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with closing(Site(tmp_path_factory.mktemp("site"), forking=True)) as site:
        site.open()
        yield site


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_in_mid_run_leaves_a_true_verdict(site, fault):
    if not is_possible(site, fault):
        pytest.skip("needs root, for network namespaces and mounts")

    try:
        try_fault(site, fault, random.Random(fault.__name__), latest_share=0.8)
    finally:
        print(logs := site.rig.logs())

    assert "Traceback" not in logs
    assert "cannot write" in logs or "disk" not in fault.__name__
