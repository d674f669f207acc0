"""Parsers for the values that settings, rules and options share. Each raises ValueError."""

import re
from collections.abc import Callable
from datetime import datetime, timedelta, timezone

_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}
_CENTURY = 36525 * 86400
_DURATION = re.compile(r"(\d+(?:\.\d+)?)\s*(ms|s|m|h|d|w)?", re.ASCII | re.IGNORECASE)


def duration(text: str) -> float:
    """Seconds in `500ms`, `3s`, `5m`, `12h`, `30d` or `2w`. A bare number is seconds."""
    found = _DURATION.fullmatch(text.strip())
    if not found or float(found[1]) == 0:
        raise ValueError("expected a duration above zero, such as 500ms, 3s, 5m, 12h or 30d")
    seconds = float(found[1]) * _SECONDS[(found[2] or "s").lower()]
    if seconds > _CENTURY:
        raise ValueError("expected a duration of at most a hundred years")
    return seconds


def brief_duration(seconds: float) -> str:
    """A duration for people, rounded down to its largest unit: `42s`, `3h`."""
    unit = next((unit for unit in "dhm" if seconds >= _SECONDS[unit]), "s")
    return f"{int(max(seconds, 0) // _SECONDS[unit])}{unit}"


def exact_duration(seconds: float) -> str:
    """A duration as one would write it in a rule: `90s`, `5m`."""
    unit = next((unit for unit in "dhm" if seconds % _SECONDS[unit] == 0), "s")
    return f"{seconds / _SECONDS[unit]:.12g}{unit}"


def instant(text: str) -> datetime:
    """An ISO 8601 date or time, in UTC unless it carries an offset."""
    try:
        parsed = datetime.fromisoformat(re.sub("[zZ]$", "+00:00", text.strip()))
        return in_utc(parsed)
    except (ValueError, OverflowError):
        raise ValueError("expected a time such as 2024-03-05 or 2024-03-05T10:00:00Z") from None


def moment(text: str) -> datetime:
    """An `instant`, or a duration such as `24h` that counts back from now."""
    if text[-1:].lower() in tuple("smhdw"):
        return datetime.now(timezone.utc) - timedelta(seconds=duration(text))
    return instant(text)


def count(text: str) -> int:
    """A whole number above zero."""
    if not re.fullmatch(r"\d+(_\d+)*", text, re.ASCII) or int(text) == 0:
        raise ValueError("expected a whole number above zero")
    return int(text)


def port(text: str) -> int:
    """A TCP port."""
    if not (text.isascii() and text.isdigit() and 0 < int(text) < 65536):
        raise ValueError("expected a port from 1 to 65535")
    return int(text)


def address(text: str) -> tuple[str, int]:
    """The two parts of `host:port`."""
    found = re.fullmatch(r"(?:\w+://)?(?:\[([\w:.%]+)\]|([\w.-]+)):(\d+)", text)
    if not found:
        raise ValueError("expected host:port")
    return found[1] or found[2], port(found[3])


def boolean(text: str) -> bool:
    """`true` or `false`, in any case."""
    return one_of("true", "false")(text) == "true"


def one_of(*choices: str) -> Callable[[str], str]:
    """A parser that takes just these words, in any case."""

    def parse(text: str) -> str:
        if text.lower() not in choices:
            raise ValueError(f"expected {' or '.join(choices)}")
        return text.lower()

    return parse


def comma_list(text: str) -> tuple[str, ...]:
    """The distinct items of a comma list, in order."""
    return tuple(dict.fromkeys(item.strip() for item in text.split(",") if item.strip()))


def in_utc(moment: datetime) -> datetime:
    """One with no zone is in UTC already."""
    return moment.replace(tzinfo=moment.tzinfo or timezone.utc).astimezone(timezone.utc)
