import dataclasses
import os
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from seatrial_analysis import findings, inventory, live, outcomes, parts, results, telemetry
from seatrial_analysis.cards import conditions
from seatrial_analysis.comparison import records
from seatrial_analysis.errors import InputError
from seatrial_analysis.health import records as health
from seatrial_analysis.links import results as link_results
from seatrial_analysis.models import results as model_results
from seatrial_analysis.profile import usage
from seatrial_analysis.storage import results as storage_results
from seatrial_proto.channels import normalize_address
from seatrial_proto.convert import from_message, to_message
from seatrial_proto.v1 import types_pb2
from tests.strategies import instances_of

ROOT = Path(__file__).parents[2]
MODULES = (
    conditions,
    findings,
    health,
    inventory,
    link_results,
    live,
    model_results,
    outcomes,
    parts,
    records,
    results,
    storage_results,
    telemetry,
    usage,
)
MIRRORS = [
    next(getattr(module, name) for module in MODULES if hasattr(module, name))
    for name in types_pb2.DESCRIPTOR.message_types_by_name
]


@pytest.mark.parametrize("kind", MIRRORS)
def test_messages_and_dataclasses_have_the_same_fields(kind):
    message = types_pb2.DESCRIPTOR.message_types_by_name[kind.__name__]

    assert set(message.fields_by_name) == {field.name for field in dataclasses.fields(kind)}


@given(st.sampled_from(MIRRORS).flatmap(instances_of))
def test_every_value_survives_the_wire(value):
    message_type = getattr(types_pb2, type(value).__name__)
    data = to_message(value, message_type).SerializeToString()

    assert from_message(message_type.FromString(data), type(value)) == value


def test_the_generated_code_is_current(tmp_path):
    protoc = ROOT / ".venv/protoc"
    if not protoc.is_dir():
        pytest.skip("grpcio-tools is not installed in .venv/protoc")
    sources = sorted(ROOT.glob("proto/seatrial_proto/v1/*.proto"))
    outputs = [f"--python_out={tmp_path}", f"--pyi_out={tmp_path}"]
    command = [sys.executable, "-m", "grpc_tools.protoc", f"-I{ROOT / 'proto'}", *outputs, *sources]
    subprocess.run(command, env=os.environ | {"PYTHONPATH": str(protoc)}, check=True)

    fresh = {path.name: path.read_text() for path in tmp_path.rglob("*_pb2.py*")}
    assert fresh == {path.name: path.read_text() for path in sources[0].parent.glob("*_pb2.py*")}


@pytest.mark.parametrize(
    ("typed", "address"),
    [("head", "head:7431"), (" [::1]:99 ", "[::1]:99"), ("/a/b", "unix:/a/b"), ("unix:///a", "unix:/a")],
)
def test_addresses_as_people_type_them(typed, address):
    assert normalize_address(typed) == address


@pytest.mark.parametrize("typed", ["", "http://head:1", "head:99999", "a b"])
def test_what_is_no_address_is_refused(typed):
    with pytest.raises(InputError, match="is no address"):
        normalize_address(typed)
