import zipfile
from pathlib import Path

import pyarrow as pa
import pytest

from fraud_ip.base.hashing import hash_text
from fraud_ip.errors import FraudIpError
from fraud_ip.rules.state import pieces
from fraud_ip.rules.state.index import WindowState
from fraud_ip.rules.state.upgrade import read_state
from tests.rules.engine.feed import CLIENT, OTHER, Job, Line, events_of, rule


@pytest.fixture
def job():
    job = Job(rule("größe", count=2, path="/login"), rule("idle", count=2, status=500))
    job.feed(Line(0), Line(1), Line(2, "host.example"), Line(None, source="untimed"))
    return job


def test_state_reads_back_equal(job):
    assert len(job.state) == 2
    for state in (job.state, WindowState()):
        assert read_state(state.to_bytes()) == (state, None)


@pytest.mark.parametrize("version", [1, 2])
def test_an_earlier_format_opens_whole_and_is_written_as_the_newest(version):
    """Each file has two requests of CLIENT and an offence of OTHER."""
    data = Path(__file__).with_name(f"windows_format_{version}.bin").read_bytes()
    job = Job(rule("login", count=3, status=401))
    job.state, rows = read_state(data)
    assert (data[4], len(job.state)) == (version, 3)
    assert list(job.state.clocks.partitions) == [("topic", 0)]
    other_numbers = [rule("login", within=1, status=401)]
    events = events_of(other_numbers, [Line(2, "192.0.2.1", source="file")])
    job.feed_events([events], (), other_numbers, [rows], is_scan=True)
    assert job.feed(Line(3), *[Line(3, OTHER)] * 3) == [(CLIENT, 3)]
    assert job.state.to_bytes()[4] == 5


def test_format_3_opens_with_its_requests_its_offence_and_the_requests_that_wait():
    share = rule("share", count=3, lateness=5, share={"status": 401, "at_least": "80%"})
    job = Job(rule("login", count=3, status=401), share)
    with zipfile.ZipFile(Path(__file__).with_name("windows_format_3.zip")) as archive:
        job.files = {name: archive.read(name) for name in archive.namelist()}
    assert job.files["index"][4] == 3
    job.state, _ = read_state(job.files["index"])
    job.feed(Line(3), Line(3, OTHER))
    found = [(row["rule"], row["client"]) for row in job.offenders]
    assert found == [("share", OTHER), ("login", CLIENT), ("share", CLIENT)]


def test_the_stored_hashes_and_fingerprints_never_change():
    assert hash_text(pa.array(["", CLIENT])).tolist() == [9669442505924063346, 13823632835871016480]
    keys = {"status": "4xx", "not": {"list": "ours"}, "query": {"regex": "a"}, "normalize": True}
    share = {"any": [{"method": "POST"}, {"asn": 1}], "at_most": "5%"}
    assert (
        rule(**keys, per="network", distinct="path", share=share).fingerprint == "70ac42f6783ddfc4"
    )
    asking = rule(seen={"status": 200, "same": "path", "other": "client", "before": "1h"})
    assert (asking.fingerprint, asking.questions[0].memory) == (
        "1a16f7d75ba02cc2",
        "seen f4a431c803eb1225",
    )


def test_no_field_or_filter_changes_its_stored_wording_or_its_place():
    """Or else a rule's stored windows would no longer be its own."""
    texts = "method protocol country host as_name user_name user_agent referrer path query target"
    keys = {name: ["*b", "-"] for name in texts.split()} | {"method": "GET", "country": "NZ"}
    keys |= {
        "status": ["404", "5xx"],
        "asn": 1,
        "bytes_sent": "0-9",
        "list": "ours",
        "user_agent": ["a b*", "B"],
    }
    keys |= {"any": [{"path": {"regex": 'é"'}}, {"not": {"host": "a", "status": 200}}]}
    assert rule(**keys).fingerprint == "cd0f9d733233efe1"


def test_a_newer_format_is_refused(job):
    data = job.state.to_bytes()
    with pytest.raises(FraudIpError, match=r"format version 6.*Upgrade"):
        read_state(data[:4] + b"\x06" + data[5:])


def test_any_cut_or_changed_byte_of_the_index_is_refused(job):
    data = job.state.to_bytes()
    for n in range(len(data)):
        for damaged in (data[:n], data[:n] + bytes([data[n] ^ 1]) + data[n + 1 :]):
            if damaged == data[:4] + b"\x04" + data[5:]:  # that version has the same index
                assert read_state(damaged) == (job.state, None)
                continue
            with pytest.raises(FraudIpError, match="thresholds' state"):
                read_state(damaged)


def test_a_cut_run_or_a_changed_row_is_refused(job):
    (data,) = (file.to_pybytes() for file in job.files.values())
    (piece,) = pieces.decode(data)
    places = [data.index(part) + 9 for part in (piece.hashes.tobytes(), piece.packed.to_pybytes())]
    for damaged in (data[:-9], *(data[:n] + bytes([data[n] ^ 1]) + data[n + 1 :] for n in places)):
        with pytest.raises(FraudIpError, match="thresholds' state is damaged"):
            pieces.decode(damaged)
