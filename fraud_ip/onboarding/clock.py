"""The machine's zone, and whether a log's times are read in the right one."""

import time
from pathlib import Path
from zoneinfo import available_timezones

import pyarrow as pa
import pyarrow.compute as pc
import tzlocal

from fraud_ip.parsing import headers
from fraud_ip.parsing.parser import LogParser
from fraud_ip.sources.files.content.runs import split_lines

_LIVE_SECONDS, _SLACK_SECONDS = 900, 180
#: Zones lie up to 26 hours apart, nearly all in such steps.
_STEP_SECONDS, _MOST_HOURS = 1800, 26
_END_BYTES = 2**16


def machine_zone() -> str | None:
    """Its IANA name, if it has one."""
    try:
        name: str | None = tzlocal.get_localzone_name()
    except (LookupError, ValueError, OSError):  # its settings disagree, or name no zone
        return None
    return "UTC" if name == "Etc/UTC" else name if name in available_timezones() else None


def hours_off(newest: pa.TimestampScalar, written_at: float) -> float:
    """How far a live log's newest time is ahead, if that is the distance between two zones."""
    if not newest.is_valid or time.time() - written_at > _LIVE_SECONDS:
        return 0
    ahead: float = newest.as_py().timestamp() - written_at
    hours = round(ahead / _STEP_SECONDS) * _STEP_SECONDS / 3600
    return hours if abs(ahead - hours * 3600) <= _SLACK_SECONDS and abs(hours) <= _MOST_HOURS else 0


def hours_off_in_file(parser: LogParser, path: Path, start: bytes) -> float:
    """By its last lines. `start` has its first ones."""
    if not path.is_file():
        return 0
    status = path.stat()
    with path.open("rb") as file:
        file.seek(max(status.st_size - _END_BYTES, 0))
        lines = split_lines(file.read(_END_BYTES))
    contexts = pa.repeat(headers.last_header(start) or "", len(lines)).dictionary_encode()
    return hours_off(pc.max(parser.read(lines, contexts)["event_time"]), status.st_mtime)
