import codecs
import gzip
import io

import pytest

from seatrial_analysis.errors import InputError
from seatrial_formats.readers.text import MAX_LINE_CHARACTERS, read_lines, read_text

TEXT = "name = “café”\nprice = €5\n"


@pytest.fixture
def saved(tmp_path):
    def save(data):
        (tmp_path / "file").write_bytes(data)
        return str(tmp_path / "file")

    return save


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    "encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]
)
def test_text_survives_however_it_is_saved(saved, encoding, line_end, pack):
    assert read_text(saved(pack(TEXT.replace("\n", line_end).encode(encoding))), limit_bytes=1000) == TEXT


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
def test_utf16_needs_no_mark_nor_a_latin_start(saved, encoding):
    assert read_text(saved(f"节点,{TEXT}".encode(encoding)), limit_bytes=1000) == f"节点,{TEXT}"


@pytest.mark.parametrize("start", [b"", b"["])
def test_a_hole_at_a_logs_start_is_no_sign_of_an_encoding(saved, start):
    path = saved(start + b"\0" * 500 + b"eth0: up\n")
    assert list(read_lines(path, limit_bytes=1000, is_log=True))[-1] == "eth0: up\n"


def test_characters_and_line_ends_may_straddle_chunks(saved):
    assert list(read_lines(saved("€\r\n".encode() * 70_000 + b"end"), limit_bytes=10**6)) == [
        *["€\n"] * 70_000,
        "end\n",
    ]


def test_a_dash_is_standard_input(monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(gzip.compress(TEXT.encode()))))
    assert read_text("-", limit_bytes=1000) == TEXT


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"x" * 1001, "larger than the limit of 1,000 bytes"),
        (gzip.compress(b"x" * 5000), "larger than the limit"),
        (gzip.compress(TEXT.encode())[:-9], "damaged or cut short"),
        (b"PK\x03\x04...", "save it as CSV"),
        (b"\x7fELF\0\0\0\0", "not a text file"),
        (codecs.BOM_UTF16_LE + b"a\0b", "broken UTF-16"),
    ],
    ids=["large", "large-unpacked", "cut", "workbook", "binary", "half-a-character"],
)
def test_bad_content_is_named(saved, data, message):
    with pytest.raises(InputError, match=f"file: .*{message}"):
        read_text(saved(data), limit_bytes=1000)


@pytest.mark.parametrize(
    ("name", "message"), [("absent", "no such file"), ("", "a folder"), ("x" * 300, "cannot read")]
)
def test_bad_paths_are_named(tmp_path, name, message):
    with pytest.raises(InputError, match=message):
        read_text(str(tmp_path / name), limit_bytes=1000)


def test_an_endless_line_is_refused(saved):
    with pytest.raises(InputError, match="line 2: longer than the limit"):
        list(read_lines(saved(b"a\n" + b"x" * (MAX_LINE_CHARACTERS + 1)), limit_bytes=10**7))


def test_a_log_may_start_with_a_hole(saved):
    assert list(read_lines(saved(b"\0" * 5000 + b"a\n"), limit_bytes=10**6, is_log=True)) == ["\n", "a\n"]
