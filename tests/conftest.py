import os
import signal
from pathlib import Path

import pytest
from hypothesis import settings

from tests.rig import Rig

# So that no worker is left with a long file at the end.
LONGEST_FIRST = (
    "end_to_end/test_storage",
    "faults/",
    "end_to_end/test_real",
    "end_to_end/",
    "tui/",
    "workloads/",
)

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")
# A shell's background job ignores Ctrl-C, and would hand that on to the processes under test.
signal.signal(signal.SIGINT, signal.default_int_handler)
# No test may reach a real object store, or a cloud's metadata service.
for name in [name for name in os.environ if name.startswith("AWS_")]:
    del os.environ[name]
os.environ.update(
    AWS_EC2_METADATA_DISABLED="true",
    AWS_ENDPOINT_URL="http://127.0.0.1:1",
    AWS_CONFIG_FILE=os.devnull,
    AWS_SHARED_CREDENTIALS_FILE=os.devnull,
)


def pytest_collection_modifyitems(items):
    def place(item):
        return [not item.nodeid.startswith(f"tests/{start}") for start in LONGEST_FIRST]

    items.sort(key=place)


@pytest.fixture(scope="session")
def shared_data():
    """Real recordings, which are not part of the project."""
    folder = Path(__file__).resolve().parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the real recordings in ../shared/data are absent")
    return folder


@pytest.fixture
def rig(tmp_path, request):
    rig = Rig(tmp_path, forking=not request.node.get_closest_marker("cold"))
    yield rig
    rig.close()
    logs = rig.logs()
    print(logs)
    assert "Traceback" not in logs
