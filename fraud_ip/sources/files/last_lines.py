"""What a scan does about last lines that lack their newline."""

import logging

from fraud_ip.sources.files.content.last_line import Ending
from fraud_ip.sources.files.content.runs import Completed
from fraud_ip.sources.files.identity import digest
from fraud_ip.sources.files.lines import Lines
from fraud_ip.tables.log.commit import FilePosition

log = logging.getLogger(__name__)


def amendment(
    line: Completed, source_id: str, number: int, name: str, header: str, modified: float
) -> tuple[Lines, FilePosition]:
    """For a line whose start was stored as if its file had ended.

    That row has the line's number, so the whole line is a source of its own, which no file is.
    """
    own = digest(f"{source_id} {number} {len(line.data)}".encode())
    lines = Lines(own, name, line.data, 1, header, modified, not line.is_evidence)
    return lines, FilePosition(name, 1, 0, own, 0, False)


def say_left(name: str, ending: Ending) -> None:
    minutes = round(ending.patience / 60)
    log.warning(
        "left the last line of %s for a later scan: it has no newline, and may be half written. It"
        " is read once it has one, or once the file is rotated or has not changed for %s",
        *(name, "a minute" if minutes == 1 else f"{minutes} minutes"),
    )


def say_cut(name: str) -> None:
    log.warning("the last line of %s may be cut short; it is stored, but no rule counts it", name)
