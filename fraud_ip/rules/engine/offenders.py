"""Offences as rows of the `offenders` table, each with its reason in a sentence."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fraud_ip.base.arrays import Integers
from fraud_ip.base.values import exact_duration
from fraud_ip.rules.engine.offences import Offences
from fraud_ip.rules.engine.windows import Measures
from fraud_ip.rules.filters import Filter
from fraud_ip.rules.threshold import Threshold

TIME = pa.timestamp("us", "UTC")
OFFENDER_SCHEMA = pa.schema(
    {
        "rule": pa.string(),
        "client": pa.string(),
        "event_time": TIME,
        "hits": pa.int64(),
        "expires_at": TIME,
        "action": pa.string(),
        "group_key": pa.string(),
        "reason": pa.string(),
    }
)
_LONGEST_FILTER = 100
_PLURALS = {"status": "statuses", "query": "queries", "country": "countries", "bytes_sent": "sizes"}

_Words = list[str | pa.StringArray]


def offender_rows(
    rule: Threshold, causes: pa.RecordBatch, offences: Offences, measures: Measures
) -> pa.RecordBatch:
    """`causes` has a request of each offender. A clock that is ahead makes no block longer."""
    count, keys = len(causes), causes["client" if rule.per == ("client",) else "key"]
    columns = [
        *(pa.repeat(rule.name, count), causes["client"], offences.times, measures.requests),
        *(
            offences.expiries - causes["ahead"].to_numpy(),
            pc.if_else(causes["is_forgeable"], "watch", rule.action),
            keys,
        ),
        pc.binary_join_element_wise(*_reason(rule, causes, measures, offences.repeats), ""),
    ]
    return pa.record_batch(columns, schema=OFFENDER_SCHEMA)


def _reason(
    rule: Threshold, causes: pa.RecordBatch, measures: Measures, repeats: Integers
) -> _Words:
    words: _Words = [f"{rule.reason}: "] if rule.reason else []
    if rule.distinct:
        name = "URL" if rule.distinct == "target" else rule.distinct.replace("_", " ")
        words += [*_so_many(measures.counted, name, _PLURALS.get(rule.distinct)), " in "]
    words += _so_many(measures.requests, rule.noun)
    if not rule.reason and str(rule.filter):
        words.append(f" {_described(rule.filter, 'the rule')}")
    if rule.per != ("client",):
        words += [f" for {' | '.join(rule.per)} ", causes["key"]]
    if rule.count > 1:
        words.append(f" within {exact_duration(rule.within)} (limit {rule.count})")
    else:
        words += [pc.if_else(measures.requests > 1, ", such as ", ", "), causes["sample"]]
    if rule.share:
        percent = _digits(np.round(100 * measures.passing / measures.requests).astype(np.int64))
        called = rule.share.called or _described(rule.share.filter, "its share")
        words += [", ", percent, f"% of them {called}"]
    if repeats.any():
        again = pc.binary_join_element_wise("; offence ", _digits(repeats + 1), " in a row", "")
        words.append(pc.if_else(repeats > 0, again, ""))
    return [*words, pc.if_else(causes["is_forgeable"], "; from lines that can be forged", "")]


def _described(chosen: Filter, otherwise: str) -> str:
    text = str(chosen)
    return f"with {text}" if len(text) <= _LONGEST_FILTER else f"matching {otherwise}"


def _so_many(numbers: Integers, one: str, several: str | None = None) -> _Words:
    return [_digits(numbers), pc.if_else(numbers == 1, f" {one}", f" {several or one + 's'}")]


def _digits(numbers: Integers) -> pa.StringArray:
    return pa.array(numbers).cast(pa.string())
