"""The words by which a list says what to do with an entry."""

import functools
import re
from typing import Literal

#: `except` takes an entry out of the wider ones around it. `nothing` only does not list it.
Said = Literal["block", "allow", "except", "nothing"]

BLOCK_WORDS = (
    r"deny|denied|drop|reject|block(?:ed)?|ban(?:ned)?|bad|black|malicious"
    r"|(?:black|block|deny|ban)[ _-]?list(?:ed|s)?"
)
ALLOW_WORDS = (
    r"allow(?:ed)?|permit(?:ted)?|accept|pass|bypass|trust(?:ed)?|good|white|benign|exempt"
    r"|(?:white|allow|safe|pass)[ _-]?list(?:ed|s)?"
)
EXCEPT_WORDS = r"except(?:ions?)?|exclu(?:ded?|sions?)|ignored?|nomatch"
_NOTHING_WORDS = (
    r"captcha|(?:js_|managed_)?challenge|throttle|log|monitor|count|simulate|unban(?:ned)?"
    r"|unblock(?:ed)?|delisted|removed|deleted|revoked|expired|disabled|inactive"
    r"|false[ _-]?positive"
)
_WORDS: dict[Said, re.Pattern[str]] = {
    "block": re.compile(BLOCK_WORDS),
    "allow": re.compile(ALLOW_WORDS),
    "except": re.compile(EXCEPT_WORDS),
    "nothing": re.compile(_NOTHING_WORDS),
}
#: Those that are a verdict under any heading.
_PLAIN_VERDICT = re.compile(r"allow(ed)?|permit(ted)?|deny|denied|block(ed)?|ban|.{4,6}list(ed)?")
_YES = re.compile(r"1([.,]0+)?|t(rue)?|y(es)?|on|wahr|vrai|verdadero|vero|ja|oui")
_NO = re.compile(r"0([.,]0+)?|f(alse)?|no?|off|falsch|faux|falso|nein|non")
#: A negation, or a block of addresses.
_NO_VERDICT = re.compile(r"\b(no[nt]?|never|(cidr|ip|net|address|v)\s+block(?! list))\b")
_WITHDRAWN = re.compile(r"deleted|removed|revoked|expired|shadow ?attribute")


def word_says(word: str) -> Said | None:
    """What a word such as `deny`, `Whitelisted` or `captcha` says."""
    return _word_says(word.strip().lower()) if len(word) < 32 else None


@functools.lru_cache(maxsize=1024)
def _word_says(word: str) -> Said | None:
    return next((said for said, words in _WORDS.items() if words.fullmatch(word)), None)


def is_plain_verdict(word: str) -> bool:
    """Whether a word can hardly be anything else, as `pass` or `white` can."""
    return word_says(word) is not None and bool(_PLAIN_VERDICT.fullmatch(word.lower()))


def name_says(name: str) -> Said | None:
    """What a name such as `office_whitelist` or `blockedIps` says of everything under it."""
    return _name_says(name) if len(name) < 64 else None


@functools.lru_cache(maxsize=1024)
def _name_says(name: str) -> Said | None:
    words = " ".join(re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)).lower()
    if _WITHDRAWN.fullmatch(words):
        return "nothing"
    stems = re.sub(r"(?<=\w)(ips?|nets?|hosts?)\b", "", words).replace(" list", "list").split()
    said = {word_says(word) for word in (*words.split(), *stems)} - {None, "nothing"}
    return said.pop() if len(said) == 1 and not _NO_VERDICT.search(words) else None


def truth(word: str) -> bool | None:
    """A yes or a no, in the spellings of programs and spreadsheets."""
    word = word.strip().lower()
    return True if _YES.fullmatch(word) else False if _NO.fullmatch(word) else None
