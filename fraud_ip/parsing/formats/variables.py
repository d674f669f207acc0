"""What the variables of an Apache `LogFormat` and an nginx `log_format` stand for."""

import re
from dataclasses import dataclass

from fraud_ip.parsing.text.patterns import ADDRESS, DOTTED_NAME


@dataclass(frozen=True)
class Variable:
    """A place in a format. Of several with the same `field`, the lowest `rank` gives it."""

    field: str | None = None
    shape: str | None = None  # None for free text, which a visitor may have chosen.
    rank: int = 0
    quotes_if_empty: bool = False
    #: Whether only an honest visitor keeps to the shape: the server logs a bad value too.
    is_unchecked: bool = False
    #: Whether it is a chain of hops to which the server adds its peer.
    ends_with_peer: bool = False


Piece = str | Variable

APACHE_VARIABLE = re.compile(
    r"%[<>!\d,]*(?:\{(?P<argument>[^}]*)\})?[<>]?(?P<name>\^\w\w|[a-zA-Z%])"
)
NGINX_VARIABLE = re.compile(r"\$(?:\{(?P<braced>\w+)\}|(?P<name>\w+))")

PEER = rf"{ADDRESS}|{DOTTED_NAME}|localhost|unix:|-"
_COUNT = r"\d*|-"
_TEXT = Variable()
_WORD = Variable(shape=r'[^\s"]*?')
_NUMBER = Variable(shape=r"-?[\d.]*")
# One value for each upstream server that was tried.
_WORDS = Variable(shape=r'(?:[^\s"]+(?:,| :) )*(?:[^\s"]*?[^\s",])??')
REST = Variable(shape=".*")
IDENT = Variable(shape="-")
ANY_IDENT = _WORD
_LOCAL_TIME = Variable("time", r"\d+/[^/]+/\d+:\d\d:\d\d:\d\d [+-]\d{4}")
_EPOCH = Variable("time", r"\d+(?:\.\d+)?", rank=2)
_METHOD = Variable("method", r"[\w-]*")
_PROTOCOL = Variable("protocol", r"[\w/.-]*")

_HEADERS = {
    "referer": Variable("referrer"),
    "user_agent": Variable("user_agent"),
    "x_forwarded_for": Variable("forwarded"),
    "x_real_ip": Variable("forwarded", rank=2),
    "cf_connecting_ip": Variable("forwarded", rank=2),
    "true_client_ip": Variable("forwarded", rank=2),
    "host": Variable("host", _WORD.shape, rank=1, is_unchecked=True),
}

_NGINX = {
    "remote_addr": Variable("client", PEER),
    "realip_remote_addr": Variable("client", PEER, rank=1),
    "proxy_add_x_forwarded_for": Variable("forwarded", rank=1, ends_with_peer=True),
    "proxy_protocol_addr": Variable("forwarded", f"(?:{PEER})?", rank=1),
    "time_local": _LOCAL_TIME,
    "time_iso8601": Variable("time", r"[\d-]+T[\d:.]+(?:Z|[+-]\d\d:?\d\d)?"),
    "msec": _EPOCH,
    "host": Variable("host", _WORD.shape),
    "server_name": Variable("host", _WORD.shape, rank=2),
    "remote_user": Variable("user_name"),
    "request": Variable("request"),
    "request_method": _METHOD,
    "request_uri": Variable("path"),
    "uri": Variable("path", rank=1),
    "document_uri": Variable("path", rank=1),
    "args": Variable("query"),
    "query_string": Variable("query"),
    "is_args": Variable(shape=r"\??|-"),
    "server_protocol": _PROTOCOL,
    "status": Variable("status", r"\d+|-"),
    "body_bytes_sent": Variable("bytes_sent", _COUNT),
    "bytes_sent": Variable("bytes_sent", _COUNT, rank=1),
    # These are ours, for servers that have no variables of their own.
    "_": _WORD,
    "_name": Variable(shape=r"[\w./-]+"),
    "_rest": REST,
    "_url": Variable("url"),
    **{f"http_{name}": variable for name, variable in _HEADERS.items()},
}
_NGINX_FAMILIES = (
    (re.compile(r"upstream_(addr|status|\w+_time|\w*bytes\w*|response_length)"), _WORDS),
    (re.compile(r"\w+_port|request_(time|length)|connection\w*|pid|gzip_ratio"), _NUMBER),
    (
        re.compile(
            r"hostname|server_\w+|scheme|https|pipe|req(uest)?_id|ssl_(protocol|cipher)"
            r"|upstream_cache_status"
        ),
        _WORD,
    ),
)

_APACHE = {
    "a": Variable("client", PEER),
    "h": Variable("client", PEER, rank=1),
    "l": IDENT,
    "r": Variable("request"),
    "m": _METHOD,
    "U": Variable("path"),
    "q": Variable("query", r'(?:\?(?:[^\s"\\]|\\.)*?)?'),
    "H": _PROTOCOL,
    "s": Variable("status", r"\d+|-"),
    "b": Variable("bytes_sent", _COUNT),
    "B": Variable("bytes_sent", _COUNT),
    "O": Variable("bytes_sent", _COUNT, rank=1),
    **dict.fromkeys(("D", "T", "I", "S", "k", "p", "^FB"), _NUMBER),
    **dict.fromkeys("ALPRX", _WORD),
    "V": Variable("host", _WORD.shape),
    "v": Variable("host", _WORD.shape, rank=2),
    "u": Variable("user_name", quotes_if_empty=True),
    **dict.fromkeys(("f", "^ti", "^to"), _TEXT),
}
_APACHE_NEEDS_ARGUMENT = frozenset("Cceinox")

_MONTH_NAME = Variable("month", r"[^\s\d/:-]+")
_FRACTION = Variable("fraction", r"\d+")
_APACHE_TIMES = {
    **dict.fromkeys(("sec", "msec", "usec"), _EPOCH),
    **dict.fromkeys(("msec_frac", "usec_frac"), _FRACTION),
}
_STRFTIME_SHORTHANDS = {"%F": "%Y-%m-%d", "%T": "%H:%M:%S", "%R": "%H:%M", "%D": "%m/%d/%y"}
_STRFTIME: dict[str, Piece] = {
    "%Y": Variable("year", r"\d{4}"),
    "%y": Variable("short_year", r"\d\d"),
    "%m": Variable("month", r"\d\d"),
    **dict.fromkeys(("%b", "%B", "%h"), _MONTH_NAME),
    "%d": Variable("day", r"\d\d"),
    "%e": Variable("day", r" ?\d\d?"),
    "%H": Variable("hour", r"\d\d"),
    "%M": Variable("minute", r"\d\d"),
    "%S": Variable("second", r"\d\d"),
    "%z": Variable("offset", r"[+-]\d\d:?\d\d"),
    "%Z": Variable("offset", r"[\w+-]+", rank=1),
    "%s": _EPOCH,
    **dict.fromkeys(("%a", "%A"), Variable(shape=r"[^\s\d]+")),
    "%%": "%",
}


def nginx_pieces(found: re.Match[str]) -> list[Piece]:
    """What a match of `NGINX_VARIABLE` writes. A configuration may define any name."""
    name = (found["name"] or found["braced"]).lower()
    family = next((kind for names, kind in _NGINX_FAMILIES if names.fullmatch(name)), _TEXT)
    return [_NGINX.get(name, _TEXT if name.startswith("http_") else family)]


def apache_pieces(found: re.Match[str]) -> list[Piece]:
    """What a match of `APACHE_VARIABLE` writes."""
    name, argument = found["name"], found["argument"]
    if name == "%":
        return ["%"]
    if name == "t":
        return _apache_time(re.sub("^(begin|end)(:|$)", "", argument or ""))
    if name in _APACHE_NEEDS_ARGUMENT and argument:
        header = argument.lower().replace("-", "_")
        return [_HEADERS.get(header, _TEXT) if name == "i" else _TEXT]
    if name in ("a", "h") and argument:
        return [Variable("client", PEER, rank=2)]
    if name not in _APACHE:
        raise ValueError(f"{found[0]} is not a LogFormat directive")
    return [_APACHE[name]]


def _apache_time(layout: str) -> list[Piece]:
    if not layout:
        return ["[", _LOCAL_TIME, "]"]
    if layout in _APACHE_TIMES:
        return [_APACHE_TIMES[layout]]
    layout = re.sub("%.", lambda code: _STRFTIME_SHORTHANDS.get(code[0], code[0]), layout)
    parts = re.findall("%.?|[^%]+", layout)
    for part in parts:
        if part.startswith("%") and part not in _STRFTIME:
            raise ValueError(f"the time code {part} cannot be read, but {' '.join(_STRFTIME)} can")
    return [_STRFTIME.get(part, part) for part in parts]
