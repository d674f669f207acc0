"""A format as people paste it: with or without its directive, name, quotes and backslashes."""

import re

from fraud_ip.parsing.formats.variables import (
    APACHE_VARIABLE,
    NGINX_VARIABLE,
    Piece,
    apache_pieces,
    nginx_pieces,
)

_DIRECTIVE = re.compile(
    r"""(?:(?i:LogFormat)\s+|log_format\s+[\w.-]+\s+|[\w.-]+\s+(?=escape=|'))?"""
    r"(?:escape=(?P<escape>\w+)\s+)?"
)
_STRING = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_ENDING = r"(?:\s+[\w-]+)?\s*;?"
# Side by side these cannot be told apart, and need not be.
_PATH_AND_QUERY = re.compile(r"\$(?:document_)?uri\$is_args\$(?:args|query_string)\b")
_FIELD_NAME = re.compile(r"""(?<![^\s,;{"'])([\w-]+)["']?\s*[:=]""")
_KEY = re.compile(r"""[^\s,;|{}\[\]"']+""")
_ESCAPES = {"t": "\t", "n": "", '"': '"', "'": "'", "\\": "\\"}


def template_pieces(setting: str) -> list[Piece]:
    """The text and variables of a `LogFormat` or `log_format`. Raises ValueError for a bad one."""
    directive = _DIRECTIVE.match(setting)
    assert directive  # All of it is optional.
    if directive["escape"] == "none":
        raise ValueError("with escape=none a visitor can forge whole lines, so log without it")
    return _pieces(_unquoted(setting[directive.end() :]))


def key_map_entries(setting: str) -> dict[str, str] | None:
    """The fields and keys of `{client: remote.ip, path: uri url}`, with or without its braces.

    It is None for a template, which has variables.
    """
    has_variables = NGINX_VARIABLE.search(setting) or APACHE_VARIABLE.search(setting)
    start, *parts = _FIELD_NAME.split(setting)
    if has_variables or not parts or _KEY.search(start):
        return None
    keys = (" ".join(_KEY.findall(part)) for part in parts[1::2])
    return dict(zip(map(str.lower, parts[::2]), keys, strict=True))


def _unquoted(text: str) -> str:
    """Take off the configuration file's quotes, but not those of a quoted first field."""
    starts_with_field = re.match(r'"(?:\$\{?\w+\}?|%[<>]?(?:\{[^}]*\})?\w)"\s*[^\s;]', text)
    if not starts_with_field:
        if strings := re.fullmatch(rf"((?:(?:{_STRING})\s*)+){_ENDING}", text, re.DOTALL):
            text = "".join(string[1:-1] for string in re.findall(_STRING, strings[1], re.DOTALL))
        # A properties file has already dropped the backslashes before the inner quotes.
        elif string := re.fullmatch(rf'"(.*)"{_ENDING}', text, re.DOTALL):
            text = string[1]
        elif text.startswith("'"):
            raise ValueError("a quote is not closed (end each line but the last with a backslash)")
    return re.sub(r"\\(.)", lambda escape: _ESCAPES.get(escape[1], escape[0]), text).strip()


def _pieces(text: str) -> list[Piece]:
    text = _PATH_AND_QUERY.sub("$request_uri", text)
    is_nginx = len(NGINX_VARIABLE.findall(text)) > len(APACHE_VARIABLE.findall(text))
    variable, meaning = (
        (NGINX_VARIABLE, nginx_pieces) if is_nginx else (APACHE_VARIABLE, apache_pieces)
    )
    pieces: list[Piece] = []
    end = 0
    for found in variable.finditer(text):
        literal = text[end : found.start()]
        pieces += [literal, *meaning(found)]
        end = found.end()
    pieces.append(text[end:])
    if not is_nginx and any(isinstance(piece, str) and "%{" in piece for piece in pieces):
        raise ValueError("a %{...} lacks its closing brace or its letter")
    return pieces
