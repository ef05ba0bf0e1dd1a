import socket
import subprocess
import sys
from pathlib import Path

import pytest

from seatrial_analysis.errors import InputError
from seatrial_collector.outlets.opening import OutletSettings, open_outlets
from tests.collector.outlets.stand_ins import Findings, Notebook, fleet_of


def opened(**settings):
    return open_outlets(OutletSettings(**settings), Findings(), lambda _: Notebook(), fleet_of(), None)


def refusal(**settings):
    with pytest.raises(InputError) as caught:
        opened(**settings)
    return str(caught.value)


def test_by_default_there_is_no_outlet_and_none_is_imported():
    script = "import sys, seatrial_collector.outlets.opening; sys.exit('prometheus_client' in sys.modules)"

    assert opened() == []
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


@pytest.mark.parametrize(
    "address", ["", "9431", ":9431", "localhost", "localhost:70000", "http://localhost:1"]
)
def test_a_bad_metrics_address_is_refused(address):
    assert "--metrics takes HOST:PORT" in refusal(metrics_address=address)


def test_a_taken_port_is_refused():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "already in use" in refusal(metrics_address=f"127.0.0.1:{taken.getsockname()[1]}")


def test_draining_needs_scontrol(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))

    assert "scontrol" in refusal(slurm_drain=True)


@pytest.mark.parametrize(
    "content",
    [
        b"",
        b"localhost/s3cret",
        b"file:///s3cret",
        b"http://localhost/s3cret\nhttp://localhost/other",
        b"http://localhost:port/s3cret",
        b"http://me:s3cret@localhost/",
        b"http://[s3cret/",
        b"\xff\xfes3cret",
    ],
)
def test_a_bad_webhook_file_is_refused_and_not_quoted(tmp_path, content):
    (path := tmp_path.parent / "webhook").write_bytes(content)

    message = refusal(webhook_file=path)

    assert str(path) in message and "s3cret" not in message


def test_a_url_in_place_of_the_file_is_not_repeated(tmp_path):
    assert "s3cret" not in refusal(webhook_file=Path("https://localhost/s3cret"))
    assert "No such file" in refusal(webhook_file=tmp_path / "absent")


def test_a_webhook_file_from_windows_is_read_and_an_open_one_draws_a_warning(tmp_path, caplog):
    (path := tmp_path / "webhook").write_bytes(b"\xef\xbb\xbfhttp://localhost/s3cret\r\n")
    path.chmod(0o644)

    assert len(opened(webhook_file=path)) == 1
    assert "chmod 600" in caplog.text
