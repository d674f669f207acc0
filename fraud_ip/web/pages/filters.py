"""A filter on any field of `requests`, as people type one."""

import re
from typing import Annotated

from fastapi import Query
from pydantic import BaseModel, Field

from fraud_ip.enforce.decisions.overriding import canonical_target
from fraud_ip.errors import UsageError
from fraud_ip.query.conditions import EVERY_ROW, Where, client_in

_TEXT = Field("", max_length=2000, description="In any letter case. `*` is any text, `-` is none.")
_NUMBER = Field("", max_length=50, description="A number, or a range such as `400-403` or `1000-`")
#: LIKE backtracks, so each star multiplies the time that a long text can take.
_MOST_STARS = 3
_RANGE = re.compile(r"(\d{1,18})(?: ?(-) ?(\d{1,18})?)?", re.ASCII)


class Filters(BaseModel):
    """An empty one is not applied."""

    client: str = Field("", max_length=300, description="An address, a network or a host name")
    method: str = _TEXT
    path: str = Field(
        "", max_length=2000, description="As text. Without `?`, the query is ignored."
    )
    status: str = Field("", max_length=50, description="As a number, or a class such as `4xx`")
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

    def given(self) -> dict[str, str]:
        return {name: text.strip() for name, text in self if text.strip()}

    def where(self) -> Where:
        where = EVERY_ROW
        for name, text in self.given().items():
            where &= _condition(name, text)
        return where


LABELS = {name: name.replace("_", " ").capitalize() for name in ("host", *Filters.model_fields)} | {
    "asn": "AS number",
    "as_name": "AS name",
    "list_name": "List",
}


def _condition(name: str, text: str) -> Where:
    if name == "client":
        return client_in(canonical_target(text))
    if name == "is_fraud":
        if text.lower() not in ("true", "false"):
            raise UsageError(f"is_fraud is true or false, not {text!r}")
        return Where.of("is_fraud = ?", text.lower() == "true")
    if text == "-":
        return Where(f"{name} IS NULL")
    if name in ("status", "asn", "bytes_sent"):
        return _between(name, text)
    column = "split_part(path, chr(63), 1)" if name == "path" and "?" not in text else name
    parts = re.split(r"\*+", text.lower())
    if len(parts) > _MOST_STARS + 1:
        raise UsageError(f"{name} may have at most {_MOST_STARS} stars")
    if len(parts) == 1:
        return Where.of(f"lower({column}) = ?", parts[0])
    pattern = "%".join(re.sub("[%_!]", r"!\g<0>", part) for part in parts)
    return Where.of(f"lower({column}) LIKE ? ESCAPE '!'", pattern)


def _between(name: str, text: str) -> Where:
    spelt = text.lower().removeprefix("as") if name == "asn" else text.lower()
    if name == "status":
        spelt = re.sub(r"^(\d)xx$", r"\g<1>00-\g<1>99", spelt)
    if not (found := _RANGE.fullmatch(spelt)):
        raise UsageError(f"{name} is a number, or a range such as 400-499; not {text!r}")
    low, is_range, high = found.groups()
    return Where.of(f"{name} BETWEEN ? AND ?", int(low), int(high or 10**18 if is_range else low))


async def given_filters(filters: Annotated[Filters, Query()]) -> Filters:
    return filters
