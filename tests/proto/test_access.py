import pytest
from hypothesis import given
from hypothesis import strategies as st

from seatrial_analysis.errors import InputError
from seatrial_analysis.findings import Finding
from seatrial_collector.security.certificates import make_authority
from seatrial_proto.access import Access, Role, format_access, new_token, parse_access
from seatrial_proto.channels import Endpoint
from seatrial_proto.convert import from_message
from seatrial_proto.v1 import types_pb2

TOKEN = new_token()
ACCESS = Access(
    Endpoint("10.0.0.1:7431", TOKEN, True, make_authority().certificate_pem, "name"), Role.JOIN, "id"
)
TEXT = format_access(ACCESS)


def test_a_file_reads_back_also_when_pasted_with_an_indent():
    assert parse_access(TEXT) == ACCESS
    assert parse_access("".join(f"    {line}  \n" for line in TEXT.splitlines())) == ACCESS
    assert TOKEN not in repr(ACCESS)


@given(st.integers(0, len(TEXT)), st.integers(0, 40), st.text(max_size=4))
def test_damage_is_read_or_refused_and_never_shows_the_token(start, length, patch):
    try:
        assert parse_access(TEXT[:start] + patch + TEXT[start + length :]).role is Role.JOIN
    except InputError as error:
        assert TOKEN[:12] not in str(error)


@pytest.mark.parametrize(
    ("text", "cause"), [("\n", "it is empty"), (TEXT.replace('"name"', '"näme"'), "server_name is damaged")]
)
def test_a_refusal_names_the_cause(text, cause):
    with pytest.raises(InputError, match=cause):
        parse_access(text)


def test_a_newer_format_is_refused():
    with pytest.raises(InputError, match="upgrade"):
        parse_access(TEXT.replace("format = 1", "format = 2"))


def test_a_finding_of_a_kind_from_a_later_release_is_carried():
    message = types_pb2.Finding(subject="a", state="faulty", kind="molten", action="evacuate")

    finding = from_message(message, Finding)
    assert (finding.kind, finding.action) == ("molten", "evacuate")
