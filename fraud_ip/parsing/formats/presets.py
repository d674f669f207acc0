"""The formats that have a name, from `presets.yaml`, and a user's own in the same forms."""

import functools
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import yaml

from fraud_ip.base import quick_yaml
from fraud_ip.parsing.fields import Format
from fraud_ip.parsing.forgery import (
    NO_PEER,
    PEER_AND_ADDRESS,
    TWO_ADDRESSES,
    TWO_READINGS,
    doubting,
)
from fraud_ip.parsing.formats import error_logs, haproxy, ncsa, w3c, wrappers
from fraud_ip.parsing.formats.directives import key_map_entries, template_pieces
from fraud_ip.parsing.formats.json_lines import KeyMap
from fraud_ip.parsing.formats.template import ANY_TEXT, BACKSLASHES, NO_QUOTES, Template
from fraud_ip.parsing.text.patterns import ADDRESS, BARE_ADDRESS

FILE = Path(__file__).with_suffix(".yaml")
_GENERAL_KEYS = "json"


@dataclass(frozen=True)
class Preset:
    """All the ways in which a server's lines are read."""

    whole: tuple[Format, ...] = ()
    key_maps: tuple[KeyMap, ...] = ()
    #: For lines that are out of shape: where this format is sure, and where it is one of many.
    damaged: tuple[Format, ...] = ()
    cut_short: tuple[Format, ...] = ()
    is_w3c: bool = False
    #: Whether a line may start with a visitor's header, for all that is known.
    is_guess: bool = False

    def __add__(self, other: "Preset") -> "Preset":
        return Preset(
            self.whole + other.whole,
            self.key_maps + other.key_maps,
            self.damaged + other.damaged,
            self.cut_short + other.cut_short,
            self.is_w3c or other.is_w3c,
            self.is_guess or other.is_guess,
        )


# A bare address as the virtual host may be the peer, with a forwarded header after it.
_TWO_FIRST = rf'{BARE_ADDRESS} [^"]*?{ADDRESS} - '
_NCSA = (
    ncsa.plain,
    doubting(ncsa.usual, TWO_READINGS, rf"{BARE_ADDRESS} [^-]|(?:\S+ ){{1,2}}- {ADDRESS} "),
    doubting(ncsa.common, TWO_READINGS, f"{_TWO_FIRST}|{PEER_AND_ADDRESS}"),
)
# The client is a guess, so any other address before the first quote may be the true one.
_DAMAGED = doubting(ncsa.damaged, TWO_READINGS, TWO_ADDRESSES)
_CODE = {
    "ncsa": Preset(_NCSA, damaged=(_DAMAGED,), is_guess=True),
    "peer first": Preset(
        (ncsa.plain, doubting(ncsa.peer_first, TWO_READINGS, rf'[^"]*, ?{ADDRESS} - '))
    ),
    "host first": Preset((doubting(ncsa.host_first, TWO_READINGS, PEER_AND_ADDRESS),)),
    "comma form": Preset((ncsa.comma_form,)),
    "litespeed": Preset((*_NCSA, wrappers.litespeed), damaged=(_DAMAGED,), is_guess=True),
    "haproxy": Preset((haproxy.haproxy,)),
    "caddy console": Preset((wrappers.caddy_console,)),
    "nginx error": Preset((error_logs.nginx,)),
    "apache error": Preset((error_logs.apache,)),
    "lighttpd error": Preset((error_logs.lighttpd,)),
}


def own_format(setting: str) -> Preset:
    """A `#Fields` line, a key map or a template. Raises ValueError for one that is of no use."""
    if setting.lower().startswith(w3c.DIRECTIVE):
        templates = w3c.templates(setting)
        damaged = tuple(each.damaged for each in templates)
        return Preset(tuple(each.whole for each in templates), damaged=damaged, is_w3c=True)
    if entries := key_map_entries(setting):
        return Preset(key_maps=(KeyMap.parse(entries),))
    return _reader_of(Template(template_pieces(setting)))


def _reader_of(template: Template) -> Preset:
    return Preset((template.whole,), damaged=(template.damaged,), cut_short=(template.cut_short,))


@functools.cache
def presets() -> Mapping[str, Mapping[str, Any]]:
    """The entries of `presets.yaml`, by name."""
    entries: dict[str, Any] = yaml.load(FILE.read_bytes(), quick_yaml.LOADER)
    return entries


def preset(name: str) -> Preset:
    return sum(map(_variant, presets()[name]["formats"]), Preset())


def _variant(entry: Mapping[str, Any]) -> Preset:
    if "code" in entry:
        return _CODE[entry["code"]]
    if "keys" in entry:
        general = KeyMap.parse(presets()[_GENERAL_KEYS]["formats"][0]["keys"])
        key_map = KeyMap.parse(entry["keys"], entry.get("quoted", False))
        key_map = replace(key_map, forgeable=entry.get("forgeable"))
        return Preset(key_maps=(key_map.extended(general),))
    if entry.get("utc"):
        escaping = replace(BACKSLASHES, is_utc=True)
        return _reader_of(Template(template_pieces(entry["template"]), escaping))
    if entry.get("escapes", True):
        reader = own_format(entry["template"])
        # Which of its usual orders a W3C line has shows only in a whole one.
        return replace(reader, whole=reader.whole[:1], damaged=()) if reader.is_w3c else reader
    # A path has no spaces, so a visitor cannot imitate the fields after it.
    pieces = [
        piece if isinstance(piece, str) or piece.field != "path" else replace(piece, shape=r"\S*")
        for piece in template_pieces(entry["template"])
    ]
    ways: list[Format] = [Template(pieces, escaping).whole for escaping in (NO_QUOTES, ANY_TEXT)]
    if "forgeable" in entry:
        ways = [doubting(way, NO_PEER, entry["forgeable"], "client") for way in ways]
    return Preset(tuple(ways))
