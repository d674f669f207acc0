"""No shape of list takes many times its size in memory, and reading it in pieces changes nothing."""

import gzip
import json
import tracemalloc
from unittest import mock

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fraud_ip.errors import UsageError
from fraud_ip.lists import limits
from fraud_ip.lists.readers import items
from fraud_ip.lists.readers.csv import shape as table_shape
from fraud_ip.lists.readers.json import items as json_items
from fraud_ip.lists.readers.reading import read_list
from fraud_ip.lists.spec import Selection
from fraud_ip.rules.file import RulesFile
from fraud_ip.settings import load_settings

A, B, C = "192.0.2.1", "192.0.2.2", "192.0.2.3"


def outcome(content, **selection):
    """The entries and whether lines were skipped, or the refusal."""
    try:
        data = content if isinstance(content, bytes) else content.encode()
        reading = read_list(data, "the.list", Selection(**selection))
    except UsageError as error:
        return str(error)
    return reading.entries.text().to_pylist(), bool(reading.skipped)


def in_pieces(size):
    return mock.patch.object(limits, "JSON_PIECE_BYTES", size)


SIZE = 2**19
#: A head, what is repeated to the size, a tail, and the outcome.
SHAPES = {
    "empty objects": (f'["{A}",', "{},   ", "{}]", ([A], False)),
    "nested arrays": (f'{{"a":{{"b":[{{"ip":"{A}"}},', "[[]],   ", "[]]}}", ([A], False)),
    "numbers": (f'{{"ip":"{A}","a":[', "1.5,  ", "1]}", ([A], False)),
    "one JSON line": (f'{{"ip":"{A}"}}\n[', "{},   ", f'"{B}"]\n', ([A, B], False)),
    "one JSON string": ('["\U0001f600', "a", '"]', "line 1: a JSON string is longer than"),
    "one line": (f"{A}\n\U0001f600", "a", f"\n{B}", ([A, B], True)),
    "one row": (f"n,ip\n1,{A}\n", "ab,", f"\n2,{B}", ([A, B], True)),
    "a row of many lines": (f"ip,n\n{A},1\n", '"\n",ab,cd,ef,', "\n", "line 3: a cell runs on"),
    "one emoji": (f"{A}\n#\U0001f600\n", f"#{'a' * 999}\n", B, ([A, B], False)),
}


@pytest.mark.parametrize(("head", "unit", "tail", "expected"), SHAPES.values(), ids=SHAPES)
def test_more_of_a_shape_costs_little_more_than_its_bytes(monkeypatch, head, unit, tail, expected):
    monkeypatch.setattr(limits, "JSON_PIECE_BYTES", 2**14)
    for module in (items, json_items, table_shape):
        monkeypatch.setattr(module, "BYTES_AT_ONCE", 2**16)
    monkeypatch.setattr(table_shape, "_SAMPLE_CHARACTERS", 2**8)
    monkeypatch.setattr("fraud_ip.lists.readers.unpacking._CHARACTERS_AT_ONCE", 2**14)
    outcome(A)  # whatever is imported on first use
    peaks, most = [], SIZE if head.isascii() else 16 * SIZE  # chardet reads a MiB at a time
    for size in (most // 2, most):
        data = (head + unit * (size // len(unit)) + tail).encode()
        tracemalloc.start()
        try:
            found = outcome(data)
            peaks.append(tracemalloc.get_traced_memory()[1])
        finally:
            tracemalloc.stop()
        assert expected in found if isinstance(expected, str) else found == expected
    assert peaks[1] - peaks[0] < 2 * (most // 2)


@pytest.mark.parametrize(
    ("content", "kind"),
    [
        (f'["{A}"{",{},[]" * 50}]', "arrays and objects"),
        (f'{{"ip":"{A}"}}\n' * 2 + "\n" * 100, "lines"),
        (A + "\n;" * 101, "lines"),
        (f"ip,note\n{A},x" + "\r," * 100, "lines"),
    ],
    ids=["JSON", "JSON lines", "plain", "CSV"],
)
def test_too_many_records_are_refused_even_if_they_are_empty(monkeypatch, content, kind):
    assert outcome(content) == ([A], False)
    monkeypatch.setattr(limits, "MAX_RECORDS", 100)
    assert f"limit of 100 {kind}" in outcome(gzip.compress(content.encode()))


def test_text_that_grows_past_the_limit_as_utf8_is_refused(monkeypatch):
    monkeypatch.setattr(limits, "MAX_BYTES", 2**20)
    assert "limit of 1 MiB" in outcome(b"\x80" * 2**19)


KEYS = st.sampled_from(["ip", "cidr", "host", "score", "hits", "data", "a", 'x",[', "\\", "é}"])
SCALARS = st.sampled_from(
    [A, B, C, "bad.example", "", '\\"],{', "\\", "\ud83d", 1, 9, None, float("nan")]
)
VALUES = st.recursive(
    SCALARS, lambda inner: st.lists(inner, max_size=6) | st.dictionaries(KEYS, inner), max_leaves=25
)


@settings(derandomize=True, deadline=None, max_examples=80)
@given(
    st.dictionaries(KEYS, VALUES, min_size=2) | st.lists(VALUES).map(lambda rest: [{}, *rest]),
    st.sampled_from([None, 1]),
    st.integers(36, 80),
    st.sampled_from([{}, {"column": "a"}, {"min_score": 5}]),
)
def test_a_document_reads_the_same_in_pieces(document, indent, size, selection):
    content = json.dumps(document, indent=indent)
    whole = outcome(content, **selection)
    with in_pieces(size):
        pieced = outcome(content, **selection)
    assert pieced[:30] == whole[:30]  # a refusal's examples may come in another order


def test_the_keys_of_a_large_object_are_weighed_together():
    document = {"host": "feed.example", "ips": [A, B] * 9, "meta": {"ip": C}, "score": 9}
    with in_pieces(40):
        assert outcome(json.dumps(document), min_score=5) == ([A, B], False)


def test_a_large_document_that_is_cut_or_lacks_a_mark_is_refused():
    content = json.dumps({"data": [{"ip": A}, {"ip": B}, {"ip": C}], "a": [[1, 2]] * 4}, indent=0)
    cut = [content[:n] for n in range(1, len(content))]
    holed = [content[:n] + content[n + 1 :] for n in range(1, len(content)) if content[n] in ",:]"]
    with in_pieces(30):
        assert outcome(content) == ([A, B, C], False)
        for damaged in (*cut, *holed, content.replace("}\n]", "},\n]")):
            assert "JSON" in outcome(damaged), damaged
        assert "line 10: not valid JSON" in outcome(content.replace(f'"{C}"', "oops"))


def test_large_values_nested_without_end_are_refused():
    with in_pieces(30):
        assert "nested more than 16 deep" in outcome('{"a":' * 99 + "1" + "}" * 99)


@pytest.mark.parametrize(
    ("lists", "cause"),
    [
        (f"a: {{entries: [{'a.bc,' * 101}]}}", "100 values"),
        (f"a: &a {{entries: [{'a.bc,' * 30}]}}, b: *a, c: *a", "100 values"),
        (f"a: {{entries: a.bc}}{' ' * 2**20}", "1 MiB"),
    ],
    ids=["entries", "aliases", "bytes"],
)
def test_a_rules_file_past_a_limit_is_refused(monkeypatch, tmp_path, lists, cause):
    monkeypatch.setattr("fraud_ip.rules.language.yaml_values.MAX_VALUES", 100)
    monkeypatch.setattr("fraud_ip.rules.file.MAX_BYTES", 2**20)
    (path := tmp_path / "rules.yaml").write_text(f"block: {{{lists}}}")
    with pytest.raises(UsageError, match=f"limit of {cause}.*files of their own"):
        RulesFile(load_settings(None, {"rules.file": str(path)}))
