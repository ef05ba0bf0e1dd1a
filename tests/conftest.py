import os
import signal
from pathlib import Path

import pytest
from hypothesis import settings

from tests.rig import Rig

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
