"""Lists of no one server, in which a word or a sign says what an entry is for.

permit 192.0.2.5                    a word before the entry
192.0.2.5 OK                        or after it, as in Postfix
!192.0.2.5, @@||good.example^       the exceptions of pf and Adblock
192.0.2.0/24 except 192.0.2.5
[whitelist], allow:                 a title over the lines that follow
"""

import re

from fraud_ip.lists.readers.context import Context
from fraud_ip.lists.readers.lines import looks_like_address, starts_with_entry
from fraud_ip.lists.readers.meaning import (
    ALLOW_WORDS,
    BLOCK_WORDS,
    EXCEPT_WORDS,
    name_says,
    word_says,
)
from fraud_ip.lists.readers.servers.dialect import (
    ADDRESS,
    DOMAIN,
    END,
    GAP,
    START,
    Dialect,
    Found,
    rule,
)
from fraud_ip.lists.readers.servers.sets import NOMATCH, Sets

_WORD = rf"(?:{BLOCK_WORDS}|{ALLOW_WORDS}|{EXCEPT_WORDS})"
_BEFORE = re.compile(rf"({_WORD})(?: ?[:=] ?| )(?:from |ip |host )?\[?(.+?)\]?", re.I)
_AFTER = re.compile(rf"(\S+) (?:-> |=> |= )?((?i:{_WORD}|ok)$|(?:OK|PERMIT|DUNNO|REJECT)\b).*")
_EXCEPT = re.compile(r"(\S+) (?:except|excluding|but not) (.+)", re.I)
_ADBLOCK = re.compile(r"@@\|\|([^^/]+)\^\|?(?:\$.*)?")
_TITLE = re.compile(rf"\[([\w -]+)\]|([^\W\d][\w -]*):|({_WORD})", re.I)
_POSTFIX = {"ok": "allow", "dunno": "except"}


class Worded(Dialect):
    SIGN = (
        rf"{START}({_WORD}({GAP}|[ \t]*[:=][ \t]*)(from |ip |host )?[\[\x22]*({ADDRESS}|{DOMAIN})"
        rf"|[\w:*./-]+{GAP}([-=]>? )?(({_WORD}|ok){END}|(?-i:OK|PERMIT|DUNNO|REJECT)\s)"
        rf"|\S+{GAP}(except|excluding|but not){GAP}{ADDRESS}|! ?{ADDRESS}|@@\|\|"
        rf"|({_WORD}|\[[\w -]*{_WORD}[\w -]*\]|[\w -]*{_WORD}[\w -]*:){END})"
    )

    def __init__(self, context: Context, sets: Sets) -> None:
        super().__init__(context, sets)
        #: The title over the line, and how far the line is indented.
        self.title = ""
        self.indent = 0
        self._title_indent = 0

    def read(self, line: str) -> Found | None:
        if " " not in line and "." in line and not {"!", "@", ":", "="} & set(line):
            return None
        if title := _TITLE.fullmatch(line):
            name = title[1] or title[2] or title[3]
            if name_says(name) or self.indent <= self._title_indent or not name_says(self.title):
                self.title, self._title_indent = name, self.indent
                self._sets.sections.add(name)
            return []
        if line.startswith("!") and looks_like_address(entry := line[1:].strip()):
            return [(entry, self._sets.group(self.title, NOMATCH))]
        if found := _ADBLOCK.fullmatch(line):
            return self._said("allow", found[1])
        if (found := _EXCEPT.fullmatch(line)) and starts_with_entry(found[2]):
            excepted = self._sets.group(self.title, NOMATCH)
            others = [(entry, excepted) for entry in re.findall(r"[^ ,]+", found[2])]
            return [(found[1], self._sets.group(self.title)), *others]
        if (found := _AFTER.fullmatch(line)) and starts_with_entry(line):
            return self._said(found[2], found[1])
        if (found := _BEFORE.fullmatch(line)) and (
            found[2] == "all" or starts_with_entry(found[2])
        ):
            return self._said(found[1], found[2])
        return None

    def _said(self, written: str, entry: str) -> Found:
        word = written.lower()
        return [rule(entry, self._context.group(word_says(_POSTFIX.get(word, word)), word))]
