"""What the other fields of a table's row, or of a JSON object, say of its entry."""

import re
from collections.abc import Mapping
from datetime import datetime, timezone
from typing import Any, NamedTuple

from fraud_ip.lists.readers.context import PLAIN, Context, Group, MeaningError
from fraud_ip.lists.readers.headings import KIND_HEADINGS, heading
from fraud_ip.lists.readers.meaning import Said, truth, word_says

#: A row, whose keys are column numbers, or an object.
Record = Any

_VERDICT_HEADINGS = re.compile(
    r"(rule|list|decision)?(action|type)|verdict|decision|policy|mode|rule|list|access|status"
    r"|state|effect|target|permission|disposition|classification|remediation|indicatortypes|labels"
)
_IN_FORCE_FLAGS = re.compile(r"toids|(is)?(enabled|active)")
_OPPOSITES: dict[Said, Said] = {"block": "allow", "allow": "block"}
_TIME = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d")

_CLIENT_KINDS = re.compile(
    r"(src|dst|source)?ip(v?[46])?(src|dst|addr(ess)?|range|net|cidr|subnet)?(port)?|cidr|range"
    r"|network|subnet|domain(name|ip)?|host(name)?(port)?|fqdn"
)
_OTHER_KINDS = re.compile(
    r"(file|url|uri|md5|sha\d|hash|email|regkey|registry|whois|x509|ja3|target).*|link|text|comment"
    r"|attachment|malwaresample|mutex|pdb|yara|cve|useragent|username|session|country|asn?"
)
#: CrowdSec writes the kind before the value.
_SCOPED = re.compile(r"(ip|range|country|as|username|session):(?=\S)", re.IGNORECASE)

OTHER_KIND = Group("left out", "a type that is no address or domain")


class Marking(NamedTuple):
    """What has been said of a record, and the fields of `where` that it does not meet."""

    said: Said | None = None
    reason: str = ""
    unmet: frozenset[str] = frozenset()

    def group(self, context: Context) -> Group:
        if self.said is None and not self.unmet:
            return PLAIN
        effect = context.effect(self.said)
        if self.unmet and effect != "exception":
            return context.group("nothing", "no match for `where`")
        return PLAIN if effect == "listed" else context.group(self.said, self.reason)


class RecordFields:
    """The fields, among some with these headings, that bear on whether an entry is listed."""

    def __init__(self, names: Mapping[Any, str], context: Context) -> None:
        self._context = context
        self._telling = [(key, name) for key, name in names.items() if is_telling(name, context)]
        self._kinds = [key for key, name in names.items() if KIND_HEADINGS.fullmatch(name)]
        self._is_misp = "toids" in names.values()

    def marking(self, record: Record, outer: Marking) -> Marking:
        """A record's own word counts before that of the object around it."""
        if not self._telling:
            return outer
        context, (said, reason, unmet) = self._context, outer
        is_settled = said == "nothing"
        for key, name in self._telling:
            words = words_of(record[key])
            if name in context.where:
                if not context.where[name].isdisjoint(map(str.casefold, words)):
                    unmet -= {name}
                    continue
                unmet |= {name}
            for word in words:
                if not is_settled and (own := _field_says(name, word)):
                    shown = "past" if name == "validuntil" else word.lower()
                    said, reason = own, f"{key if isinstance(key, str) else name}: {shown}"
                    is_settled = own != context.action
        return Marking(said, reason, unmet)

    def names_a_client(self, record: Record) -> bool | None:
        """Whether the record's type is an address or a domain; None if it does not tell."""
        kinds = [word for key in self._kinds for word in words_of(record[key])]
        if any(map(is_client_kind, kinds)):
            return True
        return False if (kinds and self._is_misp) or any(map(is_other_kind, kinds)) else None


def is_telling(name: str, context: Context) -> bool:
    """Whether a field with this heading can keep a record off the list."""
    return bool(
        name in context.where
        or name == "validuntil"
        or _VERDICT_HEADINGS.fullmatch(name)
        or _IN_FORCE_FLAGS.fullmatch(name)
        or _flag_says(name)
    )


def is_client_kind(cell: str) -> bool:
    """Whether this is a type such as `ip-src` or `hostname`."""
    return bool(_CLIENT_KINDS.fullmatch(heading(cell[:64])))


def is_other_kind(cell: str) -> bool:
    """Whether this is a type such as `filename` or `sha256`."""
    return bool(_OTHER_KINDS.fullmatch(heading(cell[:64])))


def words_of(value: Any) -> list[str]:
    """A cell, a JSON scalar or the strings of an array, as text."""
    if isinstance(value, list):
        return [item for item in value if isinstance(item, str)]
    return [str(value).strip()] if isinstance(value, str | int | float) else []


def typed_entries(value: str) -> list[str]:
    """The entries in a value such as MISP's `address|port` or `domain|address`."""
    return [part for part in value.split("|") if not part.strip().isdecimal()] or [value]


def unscoped(cell: str) -> str | None:
    """A cell without its `Ip:` or `Range:`. None where it has another kind, such as `Country:`."""
    if not (scope := _SCOPED.match(cell)):
        return cell
    return cell[scope.end() :] if scope[1].lower() in ("ip", "range") else None


def asn_refusal(context: Context) -> MeaningError:
    return context.error(
        "lists autonomous systems by number (ASN), not the networks that they announce; if its"
        " domains are the list, name them with `column:` in the rules file"
    )


def _field_says(name: str, word: str) -> Said | None:
    if name == "validuntil":
        now = f"{datetime.now(timezone.utc):%Y-%m-%dT%H:%M:%S}"
        return "nothing" if _TIME.match(word) and word < now else None
    if (is_set := truth(word)) is None:
        has_words = _VERDICT_HEADINGS.fullmatch(name) or _IN_FORCE_FLAGS.fullmatch(name)
        return word_says(word) if has_words else None
    if _IN_FORCE_FLAGS.fullmatch(name):
        return None if is_set else "nothing"
    said = _flag_says(name)
    return said if is_set or said is None else _OPPOSITES.get(said)


def _flag_says(name: str) -> Said | None:
    """What a field such as `isWhitelisted` or `revoked` says when it is true."""
    if name in ("count", "log", "drop", "pass", "bad", "good"):  # these head numbers
        return None
    return "nothing" if name == "simulated" else word_says(name.removeprefix("is"))
