"""The record that a log source puts in place of those that it missed."""

from seatrial_agent.health.log_source import LogRecord

GAP = "seatrial: messages are missing here"


def gap_record(next_key: str, age_s: float) -> LogRecord:
    return LogRecord(f"{next_key}:gap", age_s, GAP)
