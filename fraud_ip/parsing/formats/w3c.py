"""The W3C extended format, whose `#Fields` line names the columns. Its times are in UTC.

Spaces or tabs part the columns, and a server keeps them out of the values: IIS writes `+` for a
space, CloudFront `%20`, and others put such a value in quotes.
"""

import re
from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc

from fraud_ip.parsing.fields import REQUEST
from fraud_ip.parsing.formats.template import Escaping, Template
from fraud_ip.parsing.formats.variables import PEER, REST, Piece, Variable
from fraud_ip.parsing.text.escapes import unescape_hex, unquoted

DIRECTIVE = "#fields:"
_COUNT = r"\d+|-"
_FIELDS = {
    "date": Variable("date", r"\d[\d/.-]+"),
    "time": Variable("clock", r"\d[\d:.]+"),
    "timestamp": Variable("time", r"\d[\w:.+-]+"),
    "c-ip": Variable("client", PEER),
    "s-ip": Variable(shape=PEER),
    "x-forwarded-for": Variable("forwarded"),
    **dict.fromkeys(("x-real-ip", "cf-connecting-ip"), Variable("forwarded", rank=1)),
    "x-host-header": Variable("host"),
    "host": Variable("host", rank=1),
    "username": Variable("user_name"),
    "method": Variable("method"),
    "uri-stem": Variable("path"),
    "uri": Variable("path", rank=1),
    "uri-query": Variable("query"),
    **dict.fromkeys(("version", "protocol-version"), Variable("protocol")),
    "sc-status": Variable("status", r"\d{3}|-"),
    "sc-bytes": Variable("bytes_sent", _COUNT),
    **dict.fromkeys(("referer", "referrer"), Variable("referrer")),
    "user-agent": Variable("user_agent"),
    **dict.fromkeys(("s-port", "sc-substatus", "sc-win32-status"), Variable(shape=_COUNT)),
    "...": REST,
}
_WITH_SPACES = ("user_agent", "forwarded")


def templates(directive: str) -> list[Template]:
    """Those for the lines under a `#Fields` line. Raises ValueError if it names no client."""
    names = directive.lower().removeprefix(DIRECTIVE).split()
    variables = [_FIELDS.get(re.sub(r"^cs[-(]|\)$", "", name), Variable()) for name in names]

    def template(separator: str, word: str, escaping: Escaping) -> Template:
        pieces: list[Piece] = []
        for each in variables:
            pieces += [Variable(each.field, each.shape or word, each.rank), separator]
        return Template(pieces[:-1], replace(escaping, is_utc=True))

    if "x-edge-location" in names:
        return [template("\t", r"[^\t]*", Escaping("", _undo_percent))]
    quoted = Escaping("", _undo_quotes)
    return [
        template(" ", "[^ ]+", Escaping("", _undo_plus)),
        template("\t", r"[^\t]*", quoted),
        template(" ", '"(?:[^"]|"")*"|[^ ]+', quoted),
    ]


def _undo_quotes(name: str, text: pa.StringArray) -> pa.StringArray:
    return unquoted(text) if name in REQUEST or name == "forwarded" else text


def _undo_plus(name: str, text: pa.StringArray) -> pa.StringArray:
    return _undo_quotes(
        name, pc.replace_substring(text, "+", " ") if name in _WITH_SPACES else text
    )


def _undo_percent(name: str, text: pa.StringArray) -> pa.StringArray:
    """CloudFront encodes the percent signs of what was encoded already."""
    if name in (*_WITH_SPACES, "path", "query", "referrer"):
        text = pc.replace_substring(text, "%25", "%")
    if name not in _WITH_SPACES:
        return text
    distinct = text.dictionary_encode()
    return unescape_hex(distinct.dictionary, "%").take(distinct.indices)
