"""Names that were meant for a pack's rule. Taken as a rule of the user's own, such a one would lack
the pack's filters, and count every request of every customer."""

import re
import unicodedata
from collections.abc import Collection
from difflib import get_close_matches

from fraud_ip.rules.language.filter_keys import FILTER_KEYS
from fraud_ip.rules.packs import PACKS, load_pack


def slip_in(name: str, keys: Collection[str], packed: Collection[str]) -> str | None:
    """What is wrong with a rule that is none of the `packed` ones, which are in use."""
    plain = unicodedata.normalize("NFKC", name).casefold()
    head, dot, rest = (part.strip() for part in plain.partition("."))
    if dot and head in PACKS:
        meant = _nearest(head, rest, 0.5)
        problem = f"no pack in use has this rule, and only a pack's may start with `{head}.`"
    elif set(keys) & set(FILTER_KEYS) - {"normalize"} or not (meant := _resembled(plain, packed)):
        return None
    else:
        problem = "is named like a pack's rule, but has none of its filters"
    if not meant:
        return f"{problem}; give a rule of your own another name"
    turn_on = f"add `packs: [{meant.partition('.')[0]}]`"
    if meant == name:
        return f"no pack in use has this rule; {turn_on}"
    then = "" if meant in packed else f" Then {turn_on}."
    return f"{problem}; did you mean {meant}?{then} Give a rule of your own another name"


def _resembled(name: str, packed: Collection[str]) -> str | None:
    """The rule behind `web_login`, `wbe.login` or `weblogin`; or `login`, if its pack is in use."""
    words = re.findall(r"[^\W_]+", name)
    if "flood" in words and "." not in name:  # which may well count every request
        return None
    for pack in PACKS:
        if (meant := f"{pack}.{'-'.join(words)}") in packed:
            return None if "scraping" in words else meant  # as for a flood
        tails = [
            "-".join(words[at + 1 :])
            for at, word in enumerate(words[:2])
            if get_close_matches(word, [pack], 1, 0.6)
        ]
        if name.startswith(pack):
            tails.append("-".join(words).removeprefix(pack))
        if found := next(filter(None, (_nearest(pack, tail, 0.8) for tail in tails)), None):
            return found
    return None


def _nearest(pack: str, name: str, likeness: float) -> str | None:
    rules = [rule.removeprefix(f"{pack}.") for rule in load_pack(pack).thresholds]
    return next((f"{pack}.{rule}" for rule in get_close_matches(name, rules, 1, likeness)), None)
