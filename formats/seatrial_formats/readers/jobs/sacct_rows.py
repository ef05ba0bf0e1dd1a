"""Splits sacct's output into cells. It quotes nothing, so users' text may hold delimiters and line ends."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

from seatrial_analysis.errors import InputError
from seatrial_formats.readers.header import split
from seatrial_formats.readers.jobs import slurm_fields

Rows = Iterator[tuple[int, list[str]]]  # each with the line that it starts on

PARSERS: dict[str, Callable[[str], object]] = {
    **dict.fromkeys(("jobid", "jobidraw"), slurm_fields.job_id),
    **dict.fromkeys(("alloctres", "reqtres"), slurm_fields.tres_gpus),
    **dict.fromkeys(("submit", "eligible", "start", "end"), slurm_fields.moment_s),
    **dict.fromkeys(("elapsed", "elapsedraw"), slurm_fields.elapsed_s),
    "allocgres": slurm_fields.gres_gpus,
    "state": slurm_fields.state,
}
_FREE_TEXT = frozenset(
    {
        *("admincomment", "comment", "constraints", "container", "extra", "jobname", "licenses"),
        *("stderr", "stdin", "stdout", "submitline", "systemcomment", "workdir"),
    }
)
_GPU_FIELDS = {"alloctres", "reqtres", "allocgres"}
_OWN_FIELDS = _GPU_FIELDS | {"alloccpus", "exitcode", "elapsedraw", "jobidraw", "elapsed", "nnodes"}
_RULE = re.compile(r"-+( -+)+ *")
_DELIMITER = re.compile(r"[^\w\"]+")
# sacct's own warnings, when standard error went to the same file; and comments.
_NOT_DATA = re.compile(r"sacct: |#|```|[\s,;|\"]*$")
_MOST_RECORD_LINES = 1000


@dataclass(frozen=True, slots=True)
class Layout:
    line: int  # of the header
    text: str
    names: list[str]  # as printed
    delimiter: str = ""
    rule: str = ""  # the dashes of the fixed-width form

    @property
    def fields(self) -> list[str]:
        return [name.lower() for name in self.names]


def find_layout(head: Sequence[str]) -> Layout | None:
    """None unless a line near the top is sacct's header."""
    for line, (text, below) in enumerate(pairwise([*(text.rstrip("\n") for text in head), ""]), start=1):
        if _RULE.fullmatch(below):
            layout = Layout(line, text, [text[a:b].strip() for a, b in _spans(below)], rule=below)
        elif (match := _DELIMITER.search(text.strip(), 1)) and not _NOT_DATA.match(text):
            delimiter = match[0].strip(" ") or " "
            cells = split(text, delimiter) if len(delimiter) == 1 else text.split(delimiter)
            layout = Layout(line, text, [cell.strip() for cell in cells], delimiter)
        else:
            continue
        fields = set(layout.fields)
        has_gpu_column = any("gpu" in name for name in fields)
        is_slurms = fields & _GPU_FIELDS or (
            "jobid" in fields and fields & _OWN_FIELDS and not has_gpu_column
        )
        # A command line above the output names the fields too.
        if is_slurms and not re.search(r"\bsacct\s", text):
            return layout
    return None


def rows(lines: Iterable[str], layout: Layout, file_name: str) -> Rows:
    """`lines` begin below the header."""
    return (_fixed if layout.rule else _delimited)(lines, layout, file_name)


def _spans(rule: str) -> list[tuple[int, int]]:
    return [match.span() for match in re.finditer("-+", rule)]


def _cut_off(file_name: str, line: int, what: str) -> InputError:
    return InputError(
        f"{file_name}, line {line}: {what}: the file is cut off or damaged there; export it again"
    )


def _fixed(lines: Iterable[str], layout: Layout, file_name: str) -> Rows:
    spans = _spans(layout.rule)
    slices = [slice(*span) for span in spans]
    # An editor may have stripped the space that ends each line, and with it the empty cells before it.
    least = spans[-1][1] if layout.rule.endswith(" ") else 0
    pending, first = "", 0
    for line, raw in enumerate(lines, start=layout.line + 1):
        text = raw[:-1]
        if pending:
            text = f"{pending} {text}"
        elif text in (layout.text, layout.rule) or _NOT_DATA.match(text):
            continue
        else:
            first = line
        if not text.isascii():
            text = _widened(text, spans)
        pending = text if len(text) < least else ""
        if not pending:
            if first < line and len(text) > len(layout.rule):
                raise _cut_off(file_name, first, "the row is shorter than the header")
            yield first, [text[where].strip() for where in slices]
    if pending:
        raise _cut_off(file_name, first, "the last row is shorter than the header")


def _widened(text: str, spans: list[tuple[int, int]]) -> str:
    """Slurm pads by bytes, so a name outside ASCII moves the cells after it to the left."""
    first = next(index for index, character in enumerate(text) if not character.isascii())
    for missing in range(min(len(text.encode()) - len(text), 256), 0, -1):
        wider = text[:first] + "?" * missing + text[first:]
        if all(wider[end : end + 1] in ("", " ") for _, end in spans):
            return wider
    return text


def _delimited(lines: Iterable[str], layout: Layout, file_name: str) -> Rows:
    delimiter, fields, width = layout.delimiter, layout.fields, len(layout.names)
    # A spreadsheet adds quotes, and people add spaces.
    is_plain = layout.text.split(delimiter) == layout.names and delimiter not in (",", ";", "\t")
    has_free_text = not _FREE_TEXT.isdisjoint(fields)
    ends_in_free_text = [name for name in fields if name][-1] in _FREE_TEXT
    # A name with both a delimiter and a line end can make half a row look whole. Its state gives it away.
    state = fields.index("state") if has_free_text and "state" in fields else None
    pending: list[str] = []
    first = 0

    def drop_pending(*, is_last: bool) -> None:
        """What never became a row is text that ends the row above or begins the next, or else an error."""
        may_be_text = ends_in_free_text or (fields[0] in _FREE_TEXT and not is_last)
        if not may_be_text or _starts_a_row(pending, fields):
            raise _cut_off(file_name, first, f"the row does not fit the header's {width} fields")

    for line, raw in enumerate(lines, start=layout.line + 1):
        text = raw[:-1]
        if text == layout.text or (not pending and _NOT_DATA.match(text)):
            continue
        cells = text.split(delimiter) if is_plain else _cells(text, delimiter, width)
        if pending and ends_in_free_text and not _fits(pending[0], fields[0]):
            pending = []
        if pending and len(cells) >= width and _aligned(cells, fields):
            drop_pending(is_last=False)
        elif pending:
            if not has_free_text or line - first > _MOST_RECORD_LINES:
                raise _cut_off(file_name, first, f"the row does not fit the header's {width} fields")
            cells = [*pending[:-1], f"{pending[-1]} {cells[0]}", *cells[1:]]
        if not pending or len(cells) == text.count(delimiter) + 1 >= width:
            first = line
        pending = []
        if len(cells) < width:
            pending = cells
        elif (
            len(cells) == width
            and first == line
            and (state is None or slurm_fields.STATE.match(cells[state]))
        ):
            yield first, cells
        elif aligned := _aligned(cells, fields):
            yield first, aligned
        elif has_free_text:
            pending = cells
        else:
            raise InputError(
                f"{file_name}, line {first}: {len(cells)} fields, but the header has {width}: a value holds "
                f"the delimiter {delimiter!r}; export it again with -P and no --delimiter"
            )
    if pending:
        drop_pending(is_last=True)


def _cells(text: str, delimiter: str, width: int) -> list[str]:
    if len(delimiter) == 1 and '"' in text and len(quoted := split(text, delimiter)) == width:
        return quoted
    cells = [cell.strip() for cell in text.split(delimiter)]
    if delimiter != "," or len(cells) <= width:
        return cells
    # --delimiter=, splits lists of resources and of nodes too. A name that comes again starts another list.
    joined = cells[:1]
    for cell in cells[1:]:
        name, equals, _ = cell.partition("=")
        last = joined[-1]
        if (equals and "=" in last and f",{name}=" not in f",{last}") or last.count("[") > last.count("]"):
            joined[-1] += f",{cell}"
        else:
            joined.append(cell)
    return joined if len(joined) >= width else cells


def _fits(cell: str, name: str) -> bool:
    try:
        PARSERS.get(name, str)(cell)
    except ValueError:
        return False
    return True


def _starts_a_row(cells: list[str], fields: list[str]) -> bool:
    checked = [(cell, name) for cell, name in zip(cells[:-1], fields, strict=False) if name in PARSERS]
    return any(cell and _fits(cell, name) for cell, name in checked)


def _aligned(cells: list[str], fields: list[str]) -> list[str] | None:
    """Gives the surplus cells to the free text, so that every other field has a value of its kind."""
    surplus, shift = len(cells) - len(fields), 0
    free = [index for index, name in enumerate(fields) if name in _FREE_TEXT]
    aligned = [""] * len(fields)
    for before, after in pairwise([-1, *free, len(fields)]):
        lowest = surplus if after == len(fields) > before + 1 else shift
        highest = 0 if before < 0 else surplus
        checked = [index for index in range(before + 1, after) if fields[index] in PARSERS]
        fitting = [
            by for by in range(lowest, highest + 1) if all(_fits(cells[i + by], fields[i]) for i in checked)
        ]
        if not fitting:
            return None
        # An empty cell fits nearly anywhere.
        shift = max(fitting, key=lambda by: sum(bool(cells[index + by]) for index in checked))
        aligned[before + 1 : after] = cells[before + 1 + shift : after + shift]
    return aligned
