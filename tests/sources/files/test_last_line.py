"""A last line that lacks its newline."""

import gzip
import os
import time

import pytest

from fraud_ip.query.audit import audit
from fraud_ip.sources.files.content.last_line import Ending, ending_of
from tests.support.product import log_line
from tests.support.scanning import lines

CHROME = "Mozilla/5.0 (X11; Linux x86_64) AppleWebKit/537.36 Chrome/141.0.0.0 Safari/537.36"
COMBINED = log_line("192.0.2.5", path="/.env", status=404).replace("agent", CHROME)
COMMON = COMBINED.partition(' "-"')[0] + "12"
CUT = COMBINED[: COMBINED.index("1.0.0.0")]
LINES = {
    "combined": (COMBINED, Ending.WHOLE),
    "forwarded": (COMBINED + ' "203.0.113.77"', Ending.WHOLE),
    "escaped": (COMBINED.replace("X11", r"\" \"X11\" \""), Ending.WHOLE),
    "json": ('{"ip": "192.0.2.5", "request": {"uri": "/}"}, "status": 404}', Ending.WHOLE),
    "common": (COMMON, Ending.NUMBER),
    "timed": (COMBINED + " 0.125", Ending.NUMBER),
    "unquoted": ("2024-03-05 10:00:00 192.0.2.5 GET / 404 Chrome/141.0", Ending.DOUBTFUL),
}


@pytest.mark.parametrize(("line", "whole"), LINES.values(), ids=LINES)
def test_no_start_of_a_line_is_evidence_unless_it_lacks_only_digits(line, whole):
    above = f"{line}\n".encode() * 3
    assert ending_of(line.encode(), above) == whole
    for size in range(1, len(line)):
        ending = ending_of(line[:size].encode(), above)
        assert not ending.is_evidence or (
            ending == Ending.NUMBER and line[size:].strip(".").isdigit()
        )


def scan_aged(site, content, seconds, name="access.log"):
    (path := site.folder / name).write_bytes(content if name.endswith("gz") else content.encode())
    os.utime(path, (time.time() - seconds,) * 2)
    return site.scan_files(path)


def offenders(site):
    return [row["client"] for row in site.rows("offenders")]


@pytest.mark.parametrize("before", [0, 30])
def test_a_half_written_line_waits_for_its_end(site, small_blocks, caplog, before):
    site.rules({"packs": ["web"]})
    assert [site.scan(lines(0, before) + CUT) for _ in range(2)] == [before, 0]
    assert "left the last line of" in caplog.text
    assert site.scan(whole := f"{lines(0, before)}{COMBINED}\n{lines(40, 41)}") == 2
    assert site.text() == whole
    assert {row["action"] for row in site.rows("offenders")} == {"challenge"}


def test_a_whole_line_of_a_new_file_needs_no_newline_and_is_stored_once(site, caplog):
    site.rules({"thresholds": {"missing": {"status": 404, "count": 1}}})
    assert [site.scan(COMBINED + more) for more in ("", "\r", "\r\n" + lines(0, 1))] == [1, 0, 1]
    assert (offenders(site), caplog.text) == (["192.0.2.5"], "")


def test_a_line_that_ends_in_a_number_counts_after_a_minute(site):
    site.rules({"thresholds": {"missing": {"status": 404, "count": 2, "within": 9}}})
    assert [scan_aged(site, f"{COMMON}\n{COMMON}", age) for age in (0, 61)] == [1, 1]
    assert offenders(site) == ["192.0.2.5"]


@pytest.mark.parametrize(
    ("name", "age"),
    [("a.log", 3600), ("a.log.1", 0), ("a.log-20240305", 0), ("a.log.gz", 0)],
)
def test_a_finished_files_cut_line_is_stored_and_blocks_nobody(site, name, age):
    site.rules({"packs": ["web"]})
    content = lines(0, 2) + CUT
    packed = gzip.compress(content.encode()) if name.endswith("gz") else content
    assert [scan_aged(site, packed, age, name) for _ in range(2)] == [3, 0]
    assert (site.text(), offenders(site)) == (content + "\n", [])


def test_a_cut_line_that_was_stored_and_then_ends_is_stored_whole_and_counts_once(site):
    site.rules({"thresholds": {"missing": {"status": 404, "count": 1}}})
    assert scan_aged(site, lines(0, 2) + CUT, 3600) == 3
    assert site.scan(lines(0, 2) + CUT + "1.") == 0
    whole = f"{lines(0, 2)}{COMBINED}\n"
    assert [site.scan(whole + lines(2, end)) for end in (2, 2, 3, 3)] == [1, 0, 1, 0]
    assert site.text() == f"{lines(0, 2)}{CUT}\n{COMBINED}\n{lines(2, 3)}"
    assert [row["hits"] for row in site.rows("offenders")] == [1]
    assert audit(site.loaded()).damage == []
