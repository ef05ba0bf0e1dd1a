"""How states and text are shown. Only the terminal's own 16 colours, so any background will do."""

from collections.abc import Sequence
from datetime import datetime

from rich.text import Text

from seatrial_analysis.findings import Finding, is_of_many
from seatrial_analysis.results import RunSummary
from seatrial_analysis.tallies import cause_name
from seatrial_analysis.wording import duration, printable

# Healths, findings' states, verdicts, what a retest settled, and the states of runs, stages and tasks.
_MARKS = {
    "faulty": ("X", "bold red"),
    "failed": ("X", "bold red"),
    "abnormal": ("X", "bold red"),
    "warning": ("!", "bold magenta"),
    "offline": ("-", "bold blue"),
    "untested": ("?", "cyan"),
    "incomplete": ("?", "cyan"),
    "testing": (">", "cyan"),
    "running": (">", "cyan"),
    "stopping": (">", "cyan"),
    "ok": ("▪", "green"),
    "pass": ("▪", "green"),
    "succeeded": ("▪", "green"),
    "cleared": ("▪", "green"),
    "replaced": ("▪", "green"),
    "remains": ("X", "bold red"),
    "completed": ("▪", ""),
    "pending": ("·", ""),
    "queued": ("·", ""),
    "stopped": ("-", ""),
}
NO_RUNS = "No runs yet: press n to start one."
_EIGHTHS = " ▏▎▍▌▋▊▉"


def mark(state: str) -> tuple[str, str]:
    """Its glyph and its style."""
    return _MARKS.get(state, ("?", ""))


def plain(text: str, style: str = "") -> Text:
    """Never markup, and never an escape code."""
    return Text(printable(text), style=style)


def line(*parts: str | Text, gap: str = "  ") -> Text:
    return Text(gap).join(plain(part) if isinstance(part, str) else part for part in parts if part)


def cell(text: str | Text, width: int) -> Text:
    fitted = plain(text) if isinstance(text, str) else text.copy()
    fitted.truncate(width, overflow="ellipsis", pad=True)
    return fitted


def badge(state: str, width: int = 0) -> Text:
    glyph, style = mark(state)
    return plain(f"{glyph} {state}".ljust(width), style)


def bar(share: float, width: int, style: str = "cyan") -> Text:
    whole, eighths = divmod(round(max(0.0, min(1.0, share)) * width * 8), 8)
    filled = "█" * whole + _EIGHTHS[eighths].strip()
    return Text.assemble((filled, style), ("·" * (width - len(filled)), "dim"))


def clock(unix_s: float, *, day: bool = True, seconds: bool = False) -> str:
    """In local time."""
    form = f"{'%m-%d ' * day}%H:%M{':%S' * seconds}"
    return format(datetime.fromtimestamp(unix_s), form)


def progress_of(run: RunSummary) -> float:
    return sum(stage.fraction for stage in run.stages) / max(1, len(run.stages))


def time_left(run: RunSummary) -> str:
    if run.waiting_for:
        return f"waits for {run.waiting_for}"
    return "" if run.remaining_s is None else f"about {duration(run.remaining_s)} left"


def devices_of(run: RunSummary) -> str:
    devices = f"{run.cpu_devices:,} CPU devices" if run.cpu_devices and not run.gpus else f"{run.gpus:,} GPUs"
    text = devices if run.gpus or run.cpu_devices else f"{run.nodes:,} nodes"
    return f"{text} (simulated)" if run.simulated else text


def is_on_node(finding: Finding) -> bool:
    return not is_of_many(finding.subject)


def finding_line(finding: Finding, tags: Sequence[str] = ()) -> Text:
    subject = plain(finding.subject, "bold")
    cause = plain(f"({cause_name(finding.cause)})", "bold") if finding.cause else ""
    tagged = plain(f"[{', '.join(tags)}]", "blue") if tags else ""
    return line(badge(finding.state, 10), subject, cause, tagged, finding.reason, gap=" ")


def identity_line(finding: Finding) -> Text:
    return line(*filter(None, [finding.serial and f"serial {finding.serial}", finding.uuid, finding.pci]))


def finding_details(finding: Finding) -> list[Text]:
    """What to do, and why."""
    stage = f"found in {finding.stage}" if finding.stage else ""
    cause = plain(f"Cause: {cause_name(finding.cause)}", "bold") if finding.cause else ""
    action = line(cause, plain(f"Action: {finding.action.replace('_', ' ')}", "bold"), stage)
    return [action, *map(plain, finding.evidence)]
