"""A run as one JSON object: the report, and what `show --json` prints."""

import json
from dataclasses import asdict
from typing import Any

from seatrial_analysis.results import RunDetail
from seatrial_analysis.tallies import count_causes


def document(detail: RunDetail) -> dict[str, Any]:
    judgement = detail.judgement
    return {
        "verdict": judgement.verdict,
        "summary": judgement.summary,
        "rule": judgement.rule,
        "simulated": detail.run.simulated,
        "findings": [asdict(finding) for finding in judgement.findings],
        "notes": [asdict(note) for note in judgement.notes],
        "causes": count_causes(judgement.findings),
        "retest_of": judgement.retest_of,
        "follow_ups": [asdict(each) for each in judgement.follow_ups],
        "run": asdict(detail.run),
        "stages": [asdict(stage) for stage in judgement.stages],
        "tasks": [asdict(task) for task in detail.tasks],
    }


def render(detail: RunDetail, release: str) -> str:
    """The release is left out, so that the text is the same as `show --json` prints."""
    return json.dumps(document(detail), indent=2, allow_nan=False) + "\n"
