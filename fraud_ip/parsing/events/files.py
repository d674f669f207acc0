"""Whether a file is one of events, by its first lines.

A visitor's text can reach the start of a line only after the start of one that the server wrote.
That one has an address or a time, and so gives the log away.
"""

import json
import re
from collections.abc import Callable

import pyarrow as pa

from fraud_ip.base.arrays import Mask

_STAMP = re.compile(r"\d+\.\d+\.\d+\.\d+|\d:\d\d:\d\d")
_REQUEST = re.compile(r"\b(GET|HEAD|POST) /.*\b[1-5]\d\d\b")

#: Says which of some JSON objects are events, and which are requests.
Sorter = Callable[[pa.StringArray], tuple[Mask, Mask]]


def starts_events(head: bytes, sort: Sorter) -> bool:
    """The head may end within a line."""
    lines = [line.strip("\ufeff\0 \t\r") for line in head.decode(errors="replace").split("\n")]
    objects = [number for number, line in enumerate(lines) if _is_object(line)]
    if not objects:
        return False
    is_event, is_request = sort(pa.array([lines[number] for number in objects]))
    return bool(is_event.any() and not is_request.any()) and not any(
        (_STAMP if number < objects[is_event.argmax()] else _REQUEST).search(line)
        for number, line in enumerate(lines)
        if number not in objects
    )


def _is_object(line: str) -> bool:
    try:
        return line.startswith("{") and isinstance(json.loads(line), dict)
    except (ValueError, RecursionError):
        return False
