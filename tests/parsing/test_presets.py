"""Each preset's samples are its tests."""

import json
import random
import re
from pathlib import Path

import pytest

from fraud_ip.parsing.formats.presets import presets
from tests.parsing.reading import EVERYTHING, VISITOR, rows
from tests.parsing.samples import PREFIXES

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


def test_the_docs_have_a_row_for_each_preset():
    page = (Path(__file__).parents[2] / "docs/logs.md").read_text()
    table = page[page.index("| Preset |") :].partition("\n\n")[0]
    documented = dict(re.findall(r"^\| `([\w-]+)` \| (.*) \|$", table, re.MULTILINE))
    assert documented == {name: entry["title"] for name, entry in presets().items()}
