import numpy as np
import pyarrow as pa

from fraud_ip.base.hashing import hash_text
from fraud_ip.rules.engine.events import select_events
from tests.rules.engine.feed import CLIENT, DAY, OTHER, Job, Line, events_of, rule, table_of

ANY = rule("any")


def test_rules_judge_the_same_lines_each_by_its_own_filters():
    job = Job(ANY, rule("denied", status=401), rule("get", method="GET"))
    job.feed(Line(0, OTHER, status=200, method="GET"), Line(1))
    assert [(row["rule"], row["client"]) for row in job.offenders] == [
        ("any", OTHER),
        ("get", OTHER),
        ("any", CLIENT),
        ("denied", CLIENT),
    ]


def test_allowed_clients_do_not_count():
    assert Job(ANY).feed(Line(0, allowed=True), Line(0, OTHER)) == [(OTHER, 0)]


def test_ipv6_clients_count_by_their_64():
    clients = ["2001:db8:0:1::1", "2001:db8:0:2::1", "::1", CLIENT, "2001:db8:0:1:ffff::2", "::2"]
    found = Job(rule(count=2)).feed(*(Line(0, client) for client in clients))
    assert found == [("2001:db8:0:1::/64", 0), ("::/64", 0)]


def test_lines_without_a_believable_time_do_not_count_and_are_reported(caplog):
    found = Job(ANY).feed(Line(None), Line(DAY + 1, received=0), Line(DAY, OTHER, received=0))
    assert found == [(OTHER, DAY)]
    assert "2 of 3 requests have no event time" in caplog.text


def test_lines_that_match_nothing_give_only_the_last_few_of_each_partition():
    lines = [Line(n, status=200, partition=n % 2, offset=n) for n in range(500)]
    packed, summary, _ = events_of([rule(status=401)], lines)
    assert packed["hashes"].to_pylist() == [b""]
    assert sorted(line.offset for line in summary["tails"]) == list(range(470, 500))


def test_dictionary_encoded_and_sliced_input_in_chunks_gives_the_same_events():
    rules = [rule(per=["network", "user_agent"], distinct="path", query="-")]
    lines = [Line(n, source=f"file{n // 3}", offset=n, path=f"/{n % 4}") for n in range(9)]
    plain = table_of(lines)
    encoded = table_of(lines, source_id=plain["source_id"].dictionary_encode())
    chunked = pa.concat_tables([encoded[2:5], encoded[5:]])
    found = select_events(rules, chunked, np.zeros(7, bool), {}, chunked)
    assert found[:2] == events_of(rules, lines[2:])[:2]


def test_lines_count_when_their_arrival_is_unknown():
    events = events_of([ANY], [Line(5)], received_at=pa.nulls(1, pa.timestamp("us", "UTC")))
    assert Job(ANY).feed_events([events]) == [(CLIENT, 5)]


def test_a_hash_depends_on_all_of_its_text_and_on_nothing_around_it():
    texts = [*("a" * n for n in range(40)), *("a" * n + "\0" for n in range(40))]
    texts += ["12345678abcdefgh", "abcdefgh12345678"]
    together = hash_text(pa.array(texts)).tolist()
    assert together == [hash_text(pa.array([text]))[0] for text in texts]
    assert len(set(together)) == len(texts)
