"""What holds for every message: bad input, limits, and agreement with Python's own decoders."""

import json
import pickle
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fraud_ip.parsing.formats import ncsa
from fraud_ip.parsing.formats.presets import presets
from fraud_ip.parsing.parser import MAX_LINE_BYTES, RECORD_SCHEMA, LogParser
from fraud_ip.parsing.requests import request_columns
from tests.parsing.reading import COMBINED, FRAMED, PROXIES, TAIL, TIME, VISITOR, mutants, rows
from tests.parsing.samples import SAMPLES


def test_each_bad_message_is_kept_with_its_error():
    errors = {
        None: "null message",
        b"": "empty message",
        b" \r\n": "empty message",
        b"\xff\xfe": "not UTF-8",
        b"#Fields: date time c-ip": "header line",
        b"hello": "unreadable line",
        b"\x1b[32m192.0.2.1 - -\x1b[0m": "terminal colour codes",
        "192.0.2.1\xa0-\xa0-".encode(): "no-break spaces",
        b"x" * (MAX_LINE_BYTES + 1): "overlong message",
    }
    found = rows(errors)
    assert [row["error"] for row in found] == list(errors.values())
    assert [
        row["record_bytes"] or (row["record"] and row["record"].encode()) or None for row in found
    ] == [message or None for message in errors]


def test_a_line_that_is_not_utf8_keeps_its_client_and_its_bytes():
    line = COMBINED.encode().replace(b"ua 1", b"caf\xe9")
    [row] = rows([line])
    assert (row["client"], row["error"], row["record_bytes"], row["user_agent"]) == (
        VISITOR,
        None,
        line,
        "caf\ufffd",
    )


def test_valid_text_is_not_copied():
    messages = pa.array([COMBINED.encode(), "é".encode()])
    assert (
        LogParser().read(messages)["record"].buffers()[2].address == messages.buffers()[2].address
    )


def test_padding_hides_no_client_at_the_start_and_nothing_past_the_limit_is_read():
    padding = "é" * (MAX_LINE_BYTES // 2)
    lines = [
        f'{VISITOR} - - {TIME} "GET /{padding} HTTP/1.1" 200 5',
        f"{VISITOR} - {padding} {TAIL}",
        json.dumps({"message": f'{VISITOR} - - {TIME} "GET /{padding}'}),
        f'{{"agent":"{padding}","remote_addr":"{FRAMED}"}}',
    ]
    found = rows(lines)
    assert [(row["client"], row["error"]) for row in found] == [(VISITOR, None)] * 3 + [
        (None, "overlong message")
    ]
    assert [row["record"] for row in found] == lines
    assert found[0]["status"] is None


def test_long_repetitive_lines_are_read_to_the_end():
    fillers = ["\\", '"', "[", '{"a":', "1,", " - ", "[1/", "<1>", ":"]
    lines = [f"{VISITOR} - {filler * (100_000 // len(filler))}" for filler in fillers]
    lines += [filler * (100_000 // len(filler)) for filler in fillers]
    assert [row["client"] for row in rows(lines, proxies=PROXIES)] == [VISITOR] * 9 + [None] * 9


@pytest.mark.parametrize(
    "log_format", ["auto", "combined", '$http_user_agent $remote_addr "$request" $msec']
)
def test_a_damaged_line_never_raises_and_never_disturbs_its_neighbours(log_format):
    samples = [each["sample"] for entry in presets().values() for each in entry["formats"]]
    lines = list(mutants(1, samples + [line for line, _ in SAMPLES.values()], 9000))
    found = rows(lines, log_format, PROXIES)
    backwards = rows(lines[::-1], log_format, PROXIES)[::-1]
    for row in (*found, *backwards):
        del row["is_forgeable"]  # the only column that other lines bear on
    assert found == backwards
    assert [row["record"] for row in found] == [line.decode(errors="replace") for line in lines]
    assert all((row["client"] is None) != (row["error"] is None) for row in found)


@pytest.mark.parametrize("short_cut", [ncsa.plain, ncsa.usual])
def test_a_short_cut_agrees_with_the_pattern(short_cut):
    peers = [
        VISITOR,
        "192.0.2.1",
        "1.2.3.4",
        "203.000.113.007",
        "2001:db8:0:0:0:0:0:7",
        "[::1]:80",
        "pool.example",
    ]
    starts = [f"{peer} - -" for peer in peers] + [f"shop.example:80 {VISITOR} - ann"]
    whole = [f'{start} {TIME} "GET /" 200 5 "-" "-" "{FRAMED}"' for start in starts]
    lines = pa.array([line.decode(errors="replace") for line in mutants(2, whole, 15000)])
    claimed, quick = short_cut(lines)
    assert 5000 < claimed.sum() < 12000

    also_claimed, thorough = ncsa.common(lines.filter(claimed))
    assert also_claimed.all()
    assert as_rows(quick) == as_rows(thorough)


def as_rows(fields):
    origin = {name: fields[name] for name in ("client", "time", "forwarded")}
    return pa.table(origin | request_columns(fields, len(fields["client"]))).to_pylist()


@settings(derandomize=True, max_examples=40, deadline=None)
@given(st.lists(st.none() | st.binary() | st.text("aé€😀\n").map(str.encode)), st.integers(0, 2))
def test_records_agree_with_pythons_decoder_also_in_a_slice(messages, skipped):
    read = LogParser().read(pa.array(messages, pa.binary())[skipped:])
    for message, row in zip(messages[skipped:], read.to_pylist(), strict=True):
        text = None if message is None else message.decode(errors="replace")
        assert row["record"] == text
        assert row["record_bytes"] == (message if text and text.encode() != message else None)


NESTED = st.recursive(
    st.none() | st.integers() | st.text('"\\{}[]:, a'),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(st.sampled_from(["remote_addr", "http_user_agent", '"']), inner)
    ),
    max_leaves=6,
)


@settings(derandomize=True, max_examples=40, deadline=None)
@given(
    st.lists(
        st.tuples(NESTED, st.text("".join(map(chr, range(0, 0x900, 7)))) | st.text('"\\/ux0😀\n')),
        min_size=1,
        max_size=6,
    ),
    st.booleans(),
    st.booleans(),
)
def test_json_fields_agree_with_pythons_json(records, ensure_ascii, wrapped):
    lines = [
        json.dumps(
            {"a": noise, "http_user_agent": f"u{agent}", "b": noise, "remote_addr": VISITOR},
            ensure_ascii=ensure_ascii,
        )
        for noise, agent in records
    ]
    found = rows([json.dumps({"log": line}) for line in lines] if wrapped else lines)
    assert [(row["client"], row["user_agent"]) for row in found] == [
        (VISITOR, f"u{agent}") for _, agent in records
    ]


def test_a_lone_surrogate_becomes_a_replacement_character():
    [row] = rows([rf'{{"remote_addr":"{VISITOR}","user_agent":"\ud83d \ude00\u12"}}'])
    assert row["user_agent"] == "\ufffd \ufffd\\u12"


def test_an_empty_batch_has_the_schema():
    assert LogParser().read(pa.array([], pa.binary())).schema == RECORD_SCHEMA


@pytest.mark.parametrize("log_format", ["auto", "combined"])
def test_a_pickled_reader_gives_the_same_rows_for_slices_in_threads(log_format):
    reader = LogParser(log_format, PROXIES)
    lines = [line for line, _ in SAMPLES.values()] + [
        f'{VISITOR} - "" {TAIL}',
        f"{VISITOR} id ann {TAIL}",
    ]
    messages = pa.array([line.encode() for line in lines] * 2)
    whole = reader.read(messages)
    copy = pickle.loads(pickle.dumps(reader))
    starts = range(0, len(messages), 50)
    with ThreadPoolExecutor(4) as pool:
        parts = list(pool.map(lambda start: copy.read(messages[start : start + 50]), starts))
    assert (
        pa.concat_batches(parts)
        .drop_columns("is_forgeable")
        .equals(whole.drop_columns("is_forgeable"))
    )


def test_a_batch_of_many_megabytes_keeps_its_order():
    peers = [f"2001:db8::{number:x}" for number in range(1, 3000)]
    messages = pa.array([f"{peer} - ann {TAIL}{'x' * 3000}".encode() for peer in peers])
    assert LogParser().read(messages)["client"].to_pylist() == peers
