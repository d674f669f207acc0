import contextlib
import gzip
import io
import json
import re
import threading
from dataclasses import replace
from pathlib import Path

import pytest

from fraud_ip.errors import FraudIpError
from fraud_ip.sources.files.content import runs as content
from fraud_ip.tables.log.commit import FilePosition
from fraud_ip.tables.opening import open_writer
from tests.producer.rotating import COMPRESSIONS, RedirectedServer, numbered, text
from tests.support.scanning import lines

#: The source ids and positions that release 0.1.0 committed after scanning such files.
RELEASED = json.loads(Path(__file__).with_name("positions_0_1_0.json").read_text())


def records(site):
    return [row["record"].encode() for row in site.rows()]


def as_released(site, case):
    source_id, *position = RELEASED[case]
    with open_writer(site.loaded(), "scan", threading.Event()) as writer:
        writer.commit("scan", replace(writer.state, files={source_id: FilePosition(*position)}))
    return source_id


@pytest.mark.parametrize("compression", COMPRESSIONS)
def test_scanning_all_generations_between_rotations_stores_each_line_once(site, compression):
    with contextlib.closing(RedirectedServer(site.folder, compression)) as server:
        for counts in ((300, 1, 200), (5,), (20, 300)):
            for count in counts:
                server.write(count)
                server.rotate()
            server.write(4)
            site.scan_files(*server.generations())
    assert site.scan_files(*server.generations()) == 0
    assert sorted(records(site)) == sorted(server.written)


def test_a_log_behind_a_terabyte_of_hole_is_scanned_and_continued(site):
    with io.FileIO(site.folder / "access.log", "w") as server:
        server.seek(10**12)
        for first in (0, 20):
            server.write(lines(first, first + 20).encode())
            assert site.scan_files(Path(server.name)) == 20
    assert site.text() == lines(0, 40)
    assert [row["source_offset"] for row in site.rows("fraudips")] == [1, 11, 21, 31]


def test_generations_with_the_same_text_are_told_apart_by_their_holes(site):
    line = lines(0, 1).encode()
    generations = [bytes(5 * len(line)) + line * 4, bytes(3 * len(line)) + line * 2, line * 3]
    assert [site.scan(each) for each in generations * 2] == [4, 2, 3, 0, 0, 0]


def test_holes_between_and_within_lines_are_dropped_whatever_their_size(
    site, small_blocks, monkeypatch
):
    monkeypatch.setattr(content, "_LONGEST_LINE", 4000)
    log, hole = lines(0, 30).encode(), bytes(50_000)
    start = len(lines(0, 10))
    joined = log[:start] + b"\0" + log[start:-200] + hole + log[-200:] + hole
    assert site.scan(joined) == 30
    assert site.scan(joined + lines(30, 32).encode()) == 2
    assert site.text() == lines(0, 32)
    with pytest.raises(FraudIpError, match="is it a log"):
        site.scan(b"x" * 5000)


def test_a_file_of_nothing_but_a_hole_adds_nothing(site):
    assert site.scan(bytes(5000)) == 0


@pytest.mark.parametrize("hole", [0, 5000])
def test_a_truncation_during_the_scan_is_reported_and_the_next_scan_completes_it(
    site, monkeypatch, hole
):
    monkeypatch.setattr(content, "BLOCK_BYTES", 100_000)
    old, path = bytes(hole) + lines(0, 4000).encode(), site.folder / "access.log"
    new = bytes(len(old)) + lines(4000, 4010).encode()
    with pytest.raises(FraudIpError, match="truncated during the scan"):
        site.scan(old, progress=lambda *_: path.write_bytes(new))
    site.scan(old, "access.log.1")
    site.scan(new)
    assert site.text() == lines(0, 4010)


@pytest.mark.parametrize("case", RELEASED)
def test_a_released_position_is_continued_and_claims_no_other_generation(site, case):
    hole, count = map(int, re.findall(r"\d+", case))
    source_id = as_released(site, case)
    site.scan(bytes(4500) + text(numbered(1000, 1010)))
    site.scan(bytes(hole) + text(numbered(0, 450)))
    site.scan(gzip.compress(bytes(hole) + text(numbered(0, 500))))
    assert records(site) == numbered(1000, 1010) + numbered(count, 500)
    continued = [row["source_offset"] for row in site.rows() if row["source_id"] == source_id]
    assert continued == (list(range(count + 1, 501)) if count else [])
