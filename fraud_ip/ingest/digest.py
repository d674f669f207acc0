"""The text of a notification. What a visitor wrote can be no markup, mention or link in it."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from fraud_ip.base.text import printable

_MOST_LINES, _LONGEST_LINE = 15, 220
# What Slack, Teams, Discord and mail clients obey. It is percent-encoded, as in a URL.
_MARKUP = re.compile(
    r"[<>@`*\[\]{}~|\\&]|(?<![^\W_])_|_(?![^\W_])|(?<=:)//|(?<=www)\.", re.IGNORECASE
)
_HEADINGS = {"block": "blocked", "watch": "watched", "list": "on a list"}


class Finding(NamedTuple):
    """One client's news. `kind` is one of `alerts.about`, and `time` is the event's."""

    client: str
    kind: str
    time: float
    #: The rule or the list, and the reason or the entry.
    name: str
    detail: str


def digest(findings: Sequence[Finding], is_cut: bool) -> tuple[str, str]:
    """The title and the body. `is_cut` says that there were more than these."""
    groups = {kind: [each for each in findings if each.kind == kind] for kind in _HEADINGS}
    counts = (f"{len(own):,} {_HEADINGS[kind]}" for kind, own in groups.items() if own)
    title = f"fraud-ip: {', '.join(counts)}" + ", and more" * is_cut
    lines = [_line(each) for own in groups.values() for each in own[:_MOST_LINES]][:_MOST_LINES]
    if more := len(findings) - len(lines):
        lines.append(f"... and {more:,} more: fraud-ip query suspects")
    return title, "\n".join([*lines, "", "To look closer: fraud-ip explain CLIENT"])


def _line(finding: Finding) -> str:
    verb = {"block": "blocked by", "watch": "watched by", "list": "on the list"}[finding.kind]
    text = f"{finding.client} {verb} {finding.name}" + f": {finding.detail}" * bool(finding.detail)
    text = text if len(text) <= _LONGEST_LINE else f"{text[:_LONGEST_LINE]}..."
    return _MARKUP.sub(lambda found: _encoded(found[0]), printable(text))


def _encoded(text: str) -> str:
    return "".join(f"%{ord(character):02X}" for character in text)
