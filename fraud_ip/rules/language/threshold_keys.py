"""One threshold of the rules file. docs/rules.md describes its keys."""

import re
from collections.abc import Mapping
from typing import cast, get_args

from fraud_ip.base import values
from fraud_ip.rules.filters import EVERY_REQUEST
from fraud_ip.rules.language.filter_keys import (
    FILTER_KEYS,
    FilterContext,
    check_fields,
    field_name,
    field_names,
    read_filter,
)
from fraud_ip.rules.language.yaml_values import Value, optional, percentage
from fraud_ip.rules.seen import MAX_QUESTIONS
from fraud_ip.rules.threshold import Action, Repeat, Share, Threshold

THRESHOLD_KEYS = (
    *("count", "within", "expires", "lateness", "per", "distinct", "share", "action", "repeat"),
    *("from", "reason", "enabled", *FILTER_KEYS),
)


def read_threshold(
    name: str, value: Value, keys: Mapping[str, Value], scope: FilterContext
) -> Threshold:
    """A count of 1 needs no window."""
    count = optional(keys, "count", values.count, None)
    needed = ("count",) if count == 1 and "share" not in keys else ("count", "within")
    if count is None or not all(key in keys for key in needed):
        missing = " and ".join(key for key in needed if key not in keys)
        raise value.error(f"needs {missing}, as in {{count: 20, within: 5m}}")
    per = field_names(keys["per"]) if "per" in keys else Threshold.per
    distinct = optional(keys, "distinct", field_name, None)
    if distinct in per or (distinct == "network" and "client" in per):
        raise keys["distinct"].error(f"each group has just one {distinct}; change `per`")
    action = optional(keys, "action", values.one_of(*get_args(Action)), str(Threshold.action))
    rule = Threshold(
        name,
        count,
        optional(keys, "within", values.duration, 1.0),
        optional(keys, "expires", values.duration, Threshold.expires),
        optional(keys, "lateness", _duration_or_zero, Threshold.lateness),
        read_filter(keys, scope),
        per,
        distinct,
        scope.inside(keys).normalize,
        _share(keys["share"], scope.inside(keys), per) if "share" in keys else None,
        cast(Action, action),
        _repeat(keys["repeat"]) if "repeat" in keys else None,
        optional(keys, "reason", str, None),
        scope.inside(keys).source,
    )
    for chosen in (rule.filter, rule.share.filter if rule.share else EVERY_REQUEST):
        check_fields(value, rule.source, chosen, [*per, distinct])
    if len(rule.questions) > MAX_QUESTIONS:
        raise value.error(
            f"has {len(rule.questions)} different `seen` filters, with those of its named filters"
            f" and forms, and the limit is {MAX_QUESTIONS}; split the rule"
        )
    return rule


def _share(value: Value, scope: FilterContext, per: tuple[str, ...]) -> Share:
    keys = value.mapping(("at_least", "at_most", "spare_others", "called", *FILTER_KEYS))
    share = Share(
        read_filter(keys, scope),
        optional(keys, "at_least", percentage, Share.at_least),
        optional(keys, "at_most", percentage, Share.at_most),
        optional(keys, "spare_others", values.boolean, False),
        optional(keys, "called", str, None),
    )
    if share.filter == EVERY_REQUEST or not keys.keys() & {"at_least", "at_most"}:
        raise value.error("needs a filter and at_least or at_most: {status: 401, at_least: 80%}")
    if share.at_least > share.at_most:
        raise keys["at_most"].error("is below at_least, so the rule could never fire")
    if share.spares_others and "client" in per:
        raise keys["spare_others"].error("is for a group of clients, such as `per: network`")
    return share


def _repeat(value: Value) -> Repeat:
    if not value.is_mapping:
        return Repeat(value.read(_factor))
    keys = value.mapping(("factor", "max", "within"))
    if "factor" not in keys:
        raise value.error("needs a factor, as in {factor: 2, max: 7d}")
    return Repeat(
        keys["factor"].read(_factor),
        optional(keys, "max", values.duration, Repeat.longest),
        optional(keys, "within", values.duration, Repeat.within),
    )


def _factor(written: str) -> float:
    found = re.fullmatch(r"x?(\d{1,6}(?:\.\d+)?) ?x?", written, re.ASCII)
    if not found or float(found[1]) < 1:
        raise ValueError("expected a factor of 1 or more, such as 2, or {factor: 2, max: 7d}")
    return float(found[1])


def _duration_or_zero(written: str) -> float:
    return 0.0 if re.fullmatch(r"0+ ?(ms|[smhdw])?", written) else values.duration(written)
