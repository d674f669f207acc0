"""Builds `Settings` from the defaults, a properties file and `--set`, in rising precedence."""

import difflib
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import javaproperties

from fraud_ip.base import text
from fraud_ip.base.values import comma_list
from fraud_ip.errors import UsageError
from fraud_ip.settings import secrets
from fraud_ip.settings.keys import KEYS, PREFIXES, Key, Settings

_BY_NAME = {key.name: key for key in KEYS.values()}
_QUOTE_OR_COMMENT = re.compile(r"""\s#|^\s*["'\u201c\u2018]""")
_FREE_TEXT = ("log.format", "events.keys", "export.run")
_URL = re.compile(r"[A-Za-z][A-Za-z0-9+.-]+:/")


@dataclass(frozen=True)
class _Assignment:
    key: str
    value: str
    origin: str
    folder: Path


def load_settings(
    file: str | Path | None = None,
    overrides: Mapping[str, str] | None = None,
    block_files: Sequence[str] = (),
    allow_files: Sequence[str] = (),
) -> Settings:
    """Read and check the settings, or raise UsageError naming the key and where it was set."""
    here = Path.cwd()
    path = Path(file).expanduser().absolute() if file else None
    assignments = {found.key: found for found in _read_file(path)} if path else {}
    for name, value in (overrides or {}).items():
        assignments[name] = _Assignment(name, value, "--set", here)

    given = {name: _resolve(assignment) for name, assignment in assignments.items()}
    parsed = {
        attribute: _parse(key, given[key.name], assignments[key.name].origin)
        if key.name in given
        else _default(key, path.parent if path and path.is_file() else here)
        for attribute, key in KEYS.items()
    }
    settings = Settings(
        **parsed,
        given=given,
        block_files=tuple(locate(name, here) for name in block_files),
        allow_files=tuple(locate(name, here) for name in allow_files),
        file=path,
    )
    if settings.output_topic in settings.topics:
        raise UsageError(
            "output.topic is also an input topic, so the job would read its own alerts"
        )
    return settings


def locate(path: str, folder: Path) -> str:
    """A URL as it is, or a local path made absolute from `folder`."""
    return path if _URL.match(path) else os.path.normpath(folder / Path(path).expanduser())


def read_properties(path: Path) -> dict[str, str]:
    """Any Java properties file, with no check of its keys."""
    return {found.key: found.value.strip() for found in _read_file(path)}


def _read_file(path: Path) -> Iterator[_Assignment]:
    try:
        content = text.decode(path.read_bytes())
        elements = list(javaproperties.parse(content))
    except OSError as error:
        raise UsageError(f"cannot read the settings file {path}: {error.strerror}") from None
    except javaproperties.InvalidUEscapeError as error:
        raise UsageError(f"{path}: {error}; write a backslash as two") from None
    if "\0" in content:
        raise UsageError(f"{path} is not a text file; save it as UTF-8")
    line = 1
    for element in elements:
        if isinstance(element, javaproperties.KeyValue):
            yield _Assignment(element.key, element.value, f"{path}, line {line}", path.parent)
        line += len(re.findall(r"\r\n|\r|\n", element.source))


def _resolve(assignment: _Assignment) -> str:
    name, origin = assignment.key, assignment.origin
    if name not in _BY_NAME and not name.startswith(PREFIXES):
        nearest = difflib.get_close_matches(name.lower(), _BY_NAME, n=1, cutoff=0.5)
        hint = f"did you mean {nearest[0]}?" if nearest else f"the keys are {', '.join(_BY_NAME)}"
        raise UsageError(f"{origin}: unknown key {name[:80]!r}; {hint}")

    if name in _BY_NAME and name not in _FREE_TEXT and _QUOTE_OR_COMMENT.search(assignment.value):
        raise UsageError(f"{origin}: {name} takes neither quotes nor a comment after its value")

    try:
        value = secrets.with_variables(assignment.value.strip())
    except ValueError as error:
        raise UsageError(f"{origin}: {name} {error}") from None
    if secrets.is_secret_key(name):
        secrets.remember(value)
    if name in ("geo.databases", "log.files"):
        return ",".join(locate(path, assignment.folder) for path in comma_list(value))
    names_a_file = _BY_NAME[name].is_path if name in _BY_NAME else _is_kafka_file(name)
    return locate(value, assignment.folder) if value and names_a_file else value


def _is_kafka_file(name: str) -> bool:
    return name.startswith("kafka.ssl.") and name.endswith(".location")


def _parse(key: Key, value: str, origin: str) -> Any:
    if not value and key.default is None:
        return None
    if not value and key.default and key.name != "protect":
        raise UsageError(f"{origin}: {key.name} is empty; leave it out to use {key.default}")
    try:
        return key.parse(value)
    except ValueError as error:
        raise UsageError(secrets.redact(f"{origin}: {key.name}={value}: {error}")) from None


def _default(key: Key, folder: Path) -> Any:
    if key.default is None:
        return None
    if not key.is_path:
        return key.parse(key.default)
    if Path(key.default).is_dir() and not (folder / key.default).exists():
        raise UsageError(
            f"{key.name} is not set, so it is {folder / key.default}, which is not there; but"
            f" {Path(key.default).absolute()} is. Set {key.name} to the one that you mean"
        )
    return key.parse(locate(key.default, folder))
