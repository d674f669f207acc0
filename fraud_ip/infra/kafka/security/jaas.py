"""The JAAS line of `kafka.sasl.jaas.config`: a login module, and its options."""

import re
from collections.abc import Callable, Mapping

KEY = "sasl.jaas.config"
_OPTION = re.compile(r"""([\w.]+)\s*=\s*(?:"((?:\\.|[^"\\])*)"|'((?:\\.|[^'\\])*)'|([^\s;"']+))""")
_ESCAPES = {"a": "\a", "b": "\b", "f": "\f", "n": "\n", "r": "\r", "t": "\t", "v": "\v"}
_NAMES_A_FILE = re.compile(r"keyTab|ssl\.\w+\.location")


def options(keys: Mapping[str, str]) -> dict[str, str]:
    """The options of the line among these `kafka.*` keys."""
    return {found[1]: _value(found) for found in _OPTION.finditer(keys.get(KEY, ""))}


def line(module: str, **given: str) -> str:
    return " ".join((module, "required", *map(_option, given, given.values()))) + ";"


def with_files(written: str, move: Callable[[str], str]) -> str:
    """The line, with `move(path)` in the place of each file that it names."""

    def replace(found: re.Match[str]) -> str:
        is_file = _NAMES_A_FILE.fullmatch(found[1]) and _value(found)
        return _option(found[1], move(_value(found))) if is_file else found[0]

    return _OPTION.sub(replace, written)


def _option(name: str, value: str) -> str:
    escaped = re.sub(r'["\\]', r"\\\g<0>", value)
    return f'{name}="{escaped}"'


def _value(option: re.Match[str]) -> str:
    """A quoted value is read as Java's StreamTokenizer reads it."""
    return option[4] or re.sub(
        r"\\(?:([0-3][0-7]{0,2}|[4-7][0-7]?)|(.))",
        lambda found: chr(int(found[1], 8)) if found[1] else _ESCAPES.get(found[2], found[2]),
        option[2] or option[3] or "",
    )
