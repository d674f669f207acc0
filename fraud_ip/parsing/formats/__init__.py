"""What `log.format` stands for: functions from lines to fields (see `parsing.fields`), in order."""

import contextlib
import difflib
import functools
import re
from collections.abc import Iterable

from fraud_ip.errors import UsageError
from fraud_ip.parsing.fields import Format
from fraud_ip.parsing.forgery import (
    PEER_AND_ADDRESS,
    PEER_AND_TIME,
    TWO_READINGS,
    UNTRUSTED,
    doubting,
)
from fraud_ip.parsing.formats import error_logs, wrappers
from fraud_ip.parsing.formats.json_lines import JsonLines
from fraud_ip.parsing.formats.presets import Preset, own_format, preset, presets

AUTO = "auto"
_THEN_AUTO = re.compile(r"([\w-]+),-?auto")


@functools.lru_cache(64)
def formats_of(
    setting: str, key: str = "log.format", header: str | None = None
) -> tuple[Format, ...]:
    """The formats of a setting, bare or wrapped. A W3C `header` replaces those that are W3C."""
    setting = setting.replace("\xa0", " ")  # as pasted from a web page
    name = re.sub(r"[\s_]+", "-", setting.strip().lower())
    own = Preset()
    if header:
        with contextlib.suppress(ValueError):  # it names no client, so its lines have none
            own = own_format(header)
    if name == AUTO:
        return _auto(own, has_header=bool(header))
    if name == UNTRUSTED:
        return tuple(doubting(each, UNTRUSTED) for each in _auto(own, bool(header)))
    first = _THEN_AUTO.fullmatch(name)
    try:
        reader = _named(first[1] if first else name) or own_format(setting.strip())
    except ValueError as error:
        raise UsageError(
            f"{key}: {error}. Give auto, a preset's name, a key map, a #Fields line, or the"
            " server's own Apache LogFormat or nginx log_format string"
        ) from None
    reader = own if header and reader.is_w3c else reader
    if first:
        return (*reader.whole, *_auto(own, has_header=bool(header)))

    def wrapped(*formats: Format) -> Iterable[Format]:
        return _imitable(PEER_AND_ADDRESS, *formats) if reader.is_guess else formats

    return (
        *wrapped(wrappers.cri),
        *reader.whole,
        JsonLines(reader.key_maps),
        error_logs.stray_nginx,
        *wrapped(wrappers.syslog, wrappers.syslog_with_no_colon),
        *reader.damaged,
        *wrapped(wrappers.container, wrappers.other_prefix),
    )


def _named(name: str) -> Preset | None:
    names = {each.replace("_", "-"): each for each in presets()}
    if name in names:
        return preset(names[name])
    if re.fullmatch(r"[\w-]+", name):
        nearest = difflib.get_close_matches(name, presets(), 3, cutoff=0.5) or presets()
        raise ValueError(f"no preset is named {name[:80]!r} (try {', '.join(nearest)})")
    return None


def _auto(own: Preset, has_header: bool) -> tuple[Format, ...]:
    """Each format knows its lines by text that is the server's, and not a visitor's.

    The most common come first, and those that ask least of a line last. A header at the start of
    a common line can still imitate the start of another format, or a wrapper.
    """
    readers = (preset(name) for name, entry in presets().items() if entry.get("auto", True))
    known = sum((each for each in readers if not (has_header and each.is_w3c)), Preset())
    ncsa = preset("ncsa")
    plain, usual, common = ncsa.whole[:3]
    others = [each for each in known.whole if each not in (plain, usual, common)]
    return (
        *own.whole,
        plain,
        JsonLines(known.key_maps),
        usual,
        common,
        *_imitable(PEER_AND_ADDRESS, wrappers.syslog, wrappers.cri, wrappers.container),
        *_imitable(PEER_AND_TIME, *others),
        *_imitable(PEER_AND_ADDRESS, wrappers.syslog_with_no_colon),
        *own.damaged,
        *_imitable(PEER_AND_TIME, *known.cut_short),
        *_imitable(PEER_AND_ADDRESS, wrappers.other_prefix),
        *ncsa.damaged,
    )


def _imitable(second_reading: str, *formats: Format) -> Iterable[Format]:
    return (doubting(each, TWO_READINGS, second_reading) for each in formats)
