import signal
from pathlib import Path

import pytest
from hypothesis import settings

from tests.rig import Rig

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")
# A shell's background job ignores Ctrl-C, and would hand that on to the processes under test.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session")
def shared_data():
    """Real recordings, which are not part of the project."""
    folder = Path(__file__).resolve().parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the real recordings in ../shared/data are absent")
    return folder


@pytest.fixture
def rig(tmp_path):
    rig = Rig(tmp_path)
    yield rig
    rig.close()
    logs = rig.logs()
    print(logs)
    assert "Traceback" not in logs
