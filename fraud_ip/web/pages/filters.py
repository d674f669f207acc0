"""A filter on any field of `requests`, as people type one."""

import functools
import operator
import re
from typing import Annotated, Literal

from fastapi import Query
from pydantic import BaseModel, Field

from fraud_ip.enforce.decisions.overriding import canonical_target
from fraud_ip.errors import UsageError
from fraud_ip.query.conditions import EVERY_ROW, WITHOUT_QUERY, Where, client_in, is_quoted, text_is
from fraud_ip.query.engine import Engine
from fraud_ip.query.figures.offences import is_suspect
from fraud_ip.tables.period import Period

_TEXT = Field(
    "",
    max_length=2000,
    description='In any letter case. `*` is any text, `-` is none, and `"..."` is just that text.',
)
_NUMBER = Field("", max_length=2000, description="Numbers, or ranges such as `400-403` or `1000-`")
_NUMBERS = ("status", "asn", "bytes_sent")
#: These take several values, with commas between them.
_LISTS, _MOST_PARTS = (*_NUMBERS, "client", "method", "protocol", "country", "list_name"), 50
_RANGE = re.compile(r"(\d{1,18})(?: ?(-) ?(\d{1,18})?)?", re.ASCII)
_STARRED = re.compile(r"((?:\d{1,3}\.){1,3})\*(?:\.\*){0,2}", re.ASCII)


class Filters(BaseModel):
    """An empty one is not applied."""

    client: str = Field(
        "", max_length=2000, description="Addresses, networks or host names. `*` is any text."
    )
    method: str = _TEXT
    path: str = Field(
        "", max_length=2000, description="As text. It may match with or without the query."
    )
    status: str = Field("", max_length=2000, description="As numbers, or such as `4xx` or `40*`")
    user_agent: str = _TEXT
    user_name: str = _TEXT
    referrer: str = _TEXT
    protocol: str = _TEXT
    bytes_sent: str = _NUMBER
    country: str = _TEXT
    asn: str = _NUMBER
    as_name: str = _TEXT
    is_fraud: str = Field("", max_length=5, description="`true` or `false`")
    list_name: str = _TEXT
    source: str = _TEXT
    among: Literal["", "all", "suspects"] = Field(
        "", description="A suspect is flagged, or is one of the period's offenders"
    )

    def given(self) -> dict[str, str]:
        return {name: text.strip() for name, text in self if text.strip()}

    def where(self, engine: Engine, period: Period) -> Where:
        where = is_suspect(engine, period) if self.among == "suspects" else EVERY_ROW
        for name, text in self._of_fields():
            where &= _condition(name, text)
        return where

    def problems(self) -> dict[str, str]:
        """By the field."""
        found = {}
        for name, text in self._of_fields():
            try:
                _condition(name, text)
            except UsageError as error:
                found[name] = str(error)
        return found

    def _of_fields(self) -> list[tuple[str, str]]:
        return [item for item in self.given().items() if item[0] != "among"]


LABELS = {name: name.replace("_", " ").capitalize() for name in ("host", *Filters.model_fields)} | {
    "asn": "AS number",
    "as_name": "AS name",
    "list_name": "List",
}


def typed_target(text: str) -> str:
    """A canonical client or network, which may also be written as `203.0.113.*`."""
    if found := _STARRED.fullmatch(text.strip()):
        octets = found[1].split(".")[:-1]
        text = f"{'.'.join([*octets, '0', '0'][:3])}.0/{8 * len(octets)}"
    return canonical_target(text)


def _condition(name: str, text: str) -> Where:
    if name == "is_fraud":
        if text.lower() not in ("true", "false"):
            raise UsageError(f"is_fraud is true or false, not {text!r}")
        return Where.of("is_fraud = ?", text.lower() == "true")
    if name == "bytes_sent":
        text = re.sub(r"(?<=\d),(?=\d{3}\b)", "", text)
    is_list = name in _LISTS and not is_quoted(text)
    parts = [part for part in map(str.strip, text.split(",")) if part] if is_list else [text]
    if not 0 < len(parts) <= _MOST_PARTS:
        raise UsageError(f"{name} takes from 1 to {_MOST_PARTS} values")
    return functools.reduce(operator.or_, (_one_value(name, part) for part in parts))


def _one_value(name: str, text: str) -> Where:
    if name == "client" and "*" not in text:
        return client_in(canonical_target(text))
    if name in _NUMBERS and text not in ("-", "*"):
        return _between(name, text)
    if name == "path" and "?" not in text:
        bare = text_is(WITHOUT_QUERY, text)
        return bare | text_is(name, text) if "*" in text and not is_quoted(text) else bare
    return text_is(f"CAST({name} AS STRING)" if name in _NUMBERS else name, text)


def _between(name: str, text: str) -> Where:
    spelt = text.lower().removeprefix("as") if name == "asn" else text.lower()
    if name == "status" and (start := re.fullmatch(r"(\d)(?:xx|\*+)|(\d\d)[x*]", spelt)):
        spelt = "-".join((start[1] or start[2]).ljust(3, digit) for digit in "09")
    if not (found := _RANGE.fullmatch(spelt)):
        raise UsageError(f"{name} is a number, or a range such as 400-499; not {text!r}")
    low, is_range, high = found.groups()
    ends = sorted([int(low), int(high or 10**18 if is_range else low)])
    return Where.of(f"{name} BETWEEN ? AND ?", *ends)


async def given_filters(filters: Annotated[Filters, Query()]) -> Filters:
    return filters
