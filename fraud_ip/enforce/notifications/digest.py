"""The text of a notification. What a visitor wrote can be no markup, mention or link in it."""

import re
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from fraud_ip.base.text import printable

_MOST_LINES, _LONGEST_LINE = 15, 220
# What Slack, Teams, Discord and mail clients obey. It is percent-encoded, as in a URL.
_MARKUP = re.compile(
    r"[<>@`*\[\]{}~|\\&]|(?<![^\W_])_|_(?![^\W_])|(?<=:)//|(?<=www)\.", re.IGNORECASE
)
_HEADINGS = {"block": "blocked", "challenge": "challenged", "watch": "watched", "list": "on a list"}


class Finding(NamedTuple):
    """One client's news. `kind` is one of `alerts.about`, and `time` is the event's."""

    client: str
    kind: str
    time: float
    #: The rule or the list, and the reason or the entry.
    name: str
    detail: str


def digest(
    findings: Sequence[Finding],
    is_cut: bool,
    fits: Callable[[str, str], bool] = lambda title, body: True,
) -> tuple[str, str]:
    """The fullest title and body that fit. `is_cut` says that there were more than these."""
    shortest = "", f"fraud-ip: {len(findings):,}{'+' * is_cut} found"
    return next((draft for draft in _drafts(findings, is_cut) if fits(*draft)), shortest)


def notice(
    kind: str, host: str | None, reason: str, fits: Callable[[str, str], bool]
) -> tuple[str, str]:
    """The same for an incident, with fewer and fewer of its sentences."""
    title = f"fraud-ip: {kind} incident" + (f" on {_inert(host)}" if host else "")
    sentences = _inert(reason).split(". ")
    bodies = [". ".join(sentences[:size]) for size in range(len(sentences), 0, -1)]
    bodies.insert(0, f"{bodies[0]}\n\nTo look closer: fraud-ip query incidents")
    return next(((title, body) for body in bodies if fits(title, body)), ("", f"fraud-ip: {kind}"))


def _drafts(findings: Sequence[Finding], is_cut: bool) -> Iterator[tuple[str, str]]:
    """Ever shorter ones: fewer lines, and then only the clients. Each counts those left out."""
    groups = {kind: [each for each in findings if each.kind == kind] for kind in _HEADINGS}
    counts = (f"{len(own):,} {_HEADINGS[kind]}" for kind, own in groups.items() if own)
    title = f"fraud-ip: {', '.join(counts)}" + ", and more" * is_cut
    named = [each for own in groups.values() for each in own[:_MOST_LINES]][:_MOST_LINES]
    lines, clients = list(map(_line, named)), [_inert(each.client) for each in named]
    sizes = [(size, len(findings) - size) for size in range(len(named), 0, -1)]
    for size, more in sizes:
        rest = [f"... and {more:,} more: fraud-ip query suspects"] * bool(more)
        yield (
            title,
            "\n".join([*lines[:size], *rest, "", "To look closer: fraud-ip explain CLIENT"]),
        )
    for size, more in sizes:
        yield title, ", ".join(clients[:size]) + f" and {more:,} more" * bool(more)


def _line(finding: Finding) -> str:
    verb = "on the list" if finding.kind == "list" else f"{_HEADINGS[finding.kind]} by"
    text = f"{finding.client} {verb} {finding.name}" + f": {finding.detail}" * bool(finding.detail)
    return _inert(text if len(text) <= _LONGEST_LINE else f"{text[:_LONGEST_LINE]}...")


def _inert(text: str) -> str:
    return _MARKUP.sub(lambda found: _encoded(found[0]), printable(text))


def _encoded(text: str) -> str:
    return "".join(f"%{ord(character):02X}" for character in text)
