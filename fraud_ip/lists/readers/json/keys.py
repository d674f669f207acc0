"""Which keys of a JSON object hold its entries."""

import re
from dataclasses import dataclass, field
from typing import Any

from fraud_ip.lists.readers.context import Context
from fraud_ip.lists.readers.headings import (
    ADDRESS_HEADINGS,
    ASN_HEADINGS,
    DOMAIN_HEADINGS,
    END_HEADINGS,
    FIRST_HEADINGS,
    HOST_HEADINGS,
    KIND_HEADINGS,
    LAST_HEADINGS,
    MASK_HEADINGS,
    SCORE_HEADINGS,
    VALUE_HEADINGS,
    heading,
    is_untold,
    without_family,
)
from fraud_ip.lists.readers.lines import looks_like_address, starts_with_entry
from fraud_ip.lists.readers.pairs import as_range, is_ipv6, looks_like_mask, with_masks
from fraud_ip.lists.readers.records import RecordFields, asn_refusal, is_telling, unscoped

MOST_KEYS = 256

#: Beside an address, the network or name that it belongs to is not listed. The earlier rank wins.
_RANKS = (
    HOST_HEADINGS,
    re.compile(r".*(ip|addr(ess)?)(v?[46])?"),
    re.compile(".*"),
)
#: These may hold a street address or a company's name.
_VAGUE = ("address", "client", "network")
_NAMES_ADDRESS = re.compile(r"(?!.*(ship|zip|vip)$).*(ip(v?[46])?(addr(ess)?)?|cidr)")
_NOT_A_CLIENT = re.compile(r".*(server|dst|dest|local|host|your|my|gateway|proxy|resol|report).*")
_ROLES = (
    ADDRESS_HEADINGS,
    ASN_HEADINGS,
    DOMAIN_HEADINGS,
    FIRST_HEADINGS,
    KIND_HEADINGS,
    LAST_HEADINGS,
    MASK_HEADINGS,
    SCORE_HEADINGS,
    VALUE_HEADINGS,
    re.compile("pattern(type)?|decisions|source"),
)


class Keys:
    """The roles of the keys that many objects share. `chosen` are headings that a survey chose."""

    def __init__(self, keys: tuple[str, ...], context: Context, chosen: set[str]) -> None:
        selection = context.selection
        self.names = {key: heading(key) for key in keys}
        self.fields = RecordFields(self.names, context)
        self.addresses = self._matching(ADDRESS_HEADINGS, selection.column)
        self.chosen = [key for key, name in self.names.items() if name in chosen]
        self.domains = [] if selection.column else self._matching(DOMAIN_HEADINGS)
        self.has_asn = bool(self._matching(ASN_HEADINGS))
        #: Whether a domain here only goes with an address, even if that is empty.
        self.has_address = any(
            _is_likely(name) or (key in self.addresses and name not in _VAGUE)
            for key, name in self.names.items()
        )
        values = self._matching(VALUE_HEADINGS)
        if selection.column:
            values = [key for key in self.addresses if key in values or is_untold(self.names[key])]
        #: The key whose value is of the kind that another key gives.
        self.value = values[0] if values and self._matching(KIND_HEADINGS) else None
        scores = self._matching(SCORE_HEADINGS, selection.score_column)
        named = [key for key in scores if "score" in self.names[key]] or scores
        self.score = named[0] if named and selection.min_score is not None else None
        self._masks = self._matching(MASK_HEADINGS)
        firsts = self.addresses if selection.end_column else self._matching(FIRST_HEADINGS)
        self._firsts = [key for key in firsts if not selection.column or key in self.addresses]
        self._lasts = self._matching(LAST_HEADINGS, selection.end_column)
        self._hosts = self._matching(HOST_HEADINGS) if firsts and not selection.column else []
        if not firsts and (ends := self._matching(END_HEADINGS)) and ends != self.addresses:
            self._firsts, self._lasts = self.addresses, ends

    def entries(self, record: dict[str, Any], keys: list[str]) -> list[str]:
        """The entries that single strings under some keys make, with their masks or ends."""
        if len(keys) == 1 and not (self._firsts or self._masks):  # nearly every feed
            text = self._entry(keys[0], record[keys[0]])
            return [unscoped(text) or text] if text else []
        has_ends = self._firsts and self._lasts and not any(map(record.get, self._hosts))
        if has_ends and (ranges := self._ranges(record)):
            return ranges
        texts = {key: text for key in keys if (text := self._entry(key, record[key]))}
        masks = {key: mask for key in self._masks if (mask := _mask(record[key]))}
        if masks or len(texts) > 1:
            best = self._best({key: text for key, text in texts.items() if key not in masks})
            return with_masks(best, ((self.names[key], mask) for key, mask in masks.items()))
        return [unscoped(text) or text for text in texts.values()]

    def _entry(self, key: str, value: Any) -> str:
        text = _text(value)
        is_doubtful = self.names[key] in _VAGUE and (" " in text or text.isalpha())
        return "" if is_doubtful and not starts_with_entry(text) else text

    def _matching(self, known: re.Pattern[str], chosen: str | None = None) -> list[str]:
        if chosen:
            known = re.compile(re.escape(heading(chosen)))
        return [key for key, name in self.names.items() if known.fullmatch(name)]

    def _ranges(self, record: dict[str, Any]) -> list[str]:
        """Each start with its end. A start whose end is empty is one address."""
        texts = {key: _text(record[key]) for key in (*self._firsts, *self._lasts)}
        firsts = [key for key in self._firsts if looks_like_address(texts[key])]
        ends = [texts[key] for key in self._lasts]
        lasts = list(filter(looks_like_address, ends)) or ends * (len(ends) == 1)
        pairs = zip(firsts, [*lasts, ""], strict=False)
        return [as_range(texts[key], last, self.names[key]) for key, last in pairs]

    def _best(self, texts: dict[str, str]) -> list[str]:
        """Those of the best rank, and others that are plainly for a family that these lack."""
        best: list[str] = []
        for rank in _RANKS:
            families = set(map(is_ipv6, best))
            for key in [key for key in texts if rank.fullmatch(self.names[key])]:
                text, has_family = texts.pop(key), {"4", "6"} & set(key)
                if not families or (has_family and is_ipv6(text) not in families):
                    best.append(text)
                elif (start := text.partition("/")[0]) in best:  # it is the network's own address
                    best[best.index(start)] = text
        return best


def _is_likely(name: str) -> bool:
    """Whether a heading such as `customerip` names a client's address."""
    return bool(_NAMES_ADDRESS.fullmatch(name)) and not _NOT_A_CLIENT.match(name)


def _text(value: Any) -> str:
    return value.strip() if isinstance(value, str) else ""


def _mask(value: Any) -> str | None:
    text = str(value).strip() if isinstance(value, str | int | float) else ""
    return text if looks_like_mask(text) else None


def has_role(key: str, context: Context) -> bool:
    """Whether `Keys` can make anything of a key."""
    name, selection = heading(key), context.selection
    named = (selection.column, selection.end_column, selection.score_column)
    is_named = name in map(heading, filter(None, named))
    is_named |= _is_likely(name)
    return is_named or is_telling(name, context) or any(role.fullmatch(name) for role in _ROLES)


@dataclass
class CandidateKeys:
    """The keys that might hold the list, from the objects in which none plainly does."""

    #: Whether any object plainly held an entry.
    has_entries: bool = False
    #: Keys with an address as their value.
    addresses: set[str] = field(default_factory=set)
    #: Keys of domains; those that somewhere stand beside an address; and those above other objects.
    domains: set[str] = field(default_factory=set)
    describing: set[str] = field(default_factory=set)
    enclosing: set[str] = field(default_factory=set)
    has_asn: bool = False

    def choose(self, context: Context) -> set[str]:
        """The headings of the keys to read as well. A choice that is in doubt is refused."""
        if self.has_entries:
            alone = self.domains - self.describing - self.enclosing
            return set() if self.has_asn else set(map(heading, alone))
        likely = set(filter(_is_likely, map(heading, self.addresses)))
        if len(set(map(without_family, likely))) == 1:
            return likely
        if likely or self.describing or (self.addresses and not self.domains):
            keys = ", ".join(key[:40] for key in sorted(self.addresses | self.domains)[:20])
            raise context.error(
                f"is refused: cannot tell which key is the list ({keys}); choose one with"
                " `column:` in the rules file, and the end of a range with `end_column:`"
            )
        if self.has_asn:
            raise asn_refusal(context)
        return set(map(heading, self.domains))
