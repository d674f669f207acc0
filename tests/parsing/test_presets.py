"""Each preset's samples are its tests."""

import json
import random

import pyarrow as pa
import pytest

from fraud_ip.parsing.formats.presets import presets
from fraud_ip.parsing.parser import LogParser
from tests.parsing.reading import EVERYTHING, VISITOR, rows
from tests.parsing.samples import PREFIXES
from tests.support.manual import names_in

TOLD = EVERYTHING | {"host": "shop.example", "user_name": "ann"}
CASES = [
    pytest.param(name, each["sample"], each["has"].split(), id=f"{name}-{number}")
    for name, entry in presets().items()
    for number, each in enumerate(entry["formats"])
]


def told(row):
    return {name: row[name] for name in [*TOLD, "is_half_read"]}


def expected(has):
    filled = {name: TOLD[name] for name in has}
    return dict.fromkeys(TOLD) | filled | {"client": VISITOR, "is_half_read": False}


@pytest.mark.parametrize(("name", "sample", "has"), CASES)
def test_a_sample_is_read_by_name_and_by_auto_and_in_wrappers(name, sample, has):
    lines = [sample, PREFIXES["RFC 3164"] + sample, json.dumps({"log": sample + "\n"})]
    for log_format in (name, "auto"):
        assert list(map(told, rows(lines, log_format))) == [expected(has)] * len(lines), log_format


def test_all_samples_in_one_batch_are_each_read():
    cases = [case.values for case in CASES] * 3
    random.Random(1).shuffle(cases)
    found = rows([sample for _, sample, _ in cases])
    assert list(map(told, found)) == [expected(has) for _, _, has in cases]


@pytest.mark.parametrize("log_format", ["IIS", " Nginx Proxy Manager ", "vhost-combined"])
def test_a_name_may_be_typed_in_other_ways(log_format):
    samples = [case.values[1] for case in CASES]
    assert VISITOR in {row["client"] for row in rows(samples, log_format)}


def test_the_docs_name_each_preset():
    named = [name for _, names in names_in("logs.md", "| Kind | Presets |") for name in names]
    assert sorted(named) == sorted(presets())


def test_a_format_that_was_pasted_with_no_break_spaces_is_the_same():
    line = pa.array([b'192.0.2.1 200 "GET /a HTTP/1.1"'])
    pasted = LogParser('$remote_addr\xa0$status\xa0"$request"').read(line)
    assert pasted.select(["client", "path"]).to_pylist() == [{"client": "192.0.2.1", "path": "/a"}]
