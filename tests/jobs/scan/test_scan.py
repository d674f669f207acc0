import gzip
import threading
from datetime import datetime, timedelta, timezone

import pytest
import yaml

from fraud_ip.errors import FraudIpError, UnavailableError, UsageError
from fraud_ip.jobs.scan import scan_files
from fraud_ip.tables import layout, parquet
from tests.support.product import log_line, rows, run
from tests.support.scanning import LISTED, Site, lines


def test_a_flagged_line_has_every_column_in_both_tables(site):
    line = f'{LISTED} - ann [31/Dec/2023:22:45:00 -0330] "POST /a?b HTTP/1.1" 403 12 "-" "ua"'
    site.scan(f"{log_line('192.0.2.1', '01/Jan/2024:02:00:00 +0000')}\n{line}")
    (_, raw), (fraud,) = site.rows(), site.rows("fraudips")
    common = {
        "record": line, "client": LISTED, "event_time": datetime(2024, 1, 1, 2, 15),
        "received_at": raw["received_at"], "source": "access.log", "source_id": raw["source_id"],
        "source_partition": 0, "source_offset": 2, "batch_id": 0, "dt": "2024-01-01", "hr": "02",
    }  # fmt: skip
    assert raw == common | {
        "record_bytes": None,
        "is_fraud": True,
        "error": None,
        "file_key": None,
        "file_line": None,
        "is_event": False,
    }
    assert fraud == common | {
        "list_name": "ours", "list_entry": LISTED, "method": "POST", "path": "/a?b",
        "protocol": "HTTP/1.1", "status": 403, "bytes_sent": 12, "referrer": None, "user_agent": "ua",
    }  # fmt: skip
    assert list(raw)[:-2] == parquet.schema(layout.RAW).names


def test_bad_lines_are_kept_with_their_error_and_a_readable_client_is_looked_up(site, caplog):
    latin = log_line(LISTED, path="/caf\xe9").encode("latin-1")
    site.scan(b"\nprose\n\xff\xfe\x00\n" + latin)
    found = site.rows()
    assert [bool(row["error"]) for row in found] == [True, True, True, False]
    assert [row["record_bytes"] for row in found] == [None, None, b"\xff\xfe\x00", latin]
    assert [row["source_offset"] for row in site.rows("fraudips")] == [4]
    assert (
        "3 of 4 records, such as '' (empty message)" in caplog.text and "log.format" in caplog.text
    )


def test_an_unreadable_or_far_future_time_is_filed_under_the_time_of_the_scan(site):
    soon = datetime.now(timezone.utc) + timedelta(hours=20)
    times = [
        "99/Mar/2024:10:00:00 +0000",
        "05/Mar/2150:10:00:00 +0000",
        f"{soon:%d/%b/%Y:%H:%M:%S} +0000",
    ]
    site.scan("\n".join(log_line(LISTED, when) for when in times))
    for table in ("iprecords", "fraudips"):
        unreadable, far, near = site.rows(table)
        now = f"{far['received_at']:%Y-%m-%d %H}"
        assert [f"{r['dt']} {r['hr']}" for r in (unreadable, far, near)] == [
            now,
            now,
            f"{soon:%Y-%m-%d %H}",
        ]
        assert (unreadable["event_time"], far["event_time"].year) == (None, 2150)


@pytest.mark.parametrize("first", [1, 3, 200])
def test_scanning_again_adds_only_new_lines_through_growth_rotation_and_gzip(
    site, small_blocks, first
):
    assert site.scan(lines(0, first)) == first
    assert site.scan(lines(0, first)) == 0
    assert site.scan(lines(0, 210)) == 210 - first
    assert site.scan(lines(0, 220), "access.log.1") == 10
    assert site.scan(gzip.compress(lines(0, 225).encode()), "access.log.2.gz") == 5
    assert site.scan(lines(225, 230)) == 5
    assert site.text() == lines(0, 230)
    assert [row["source_offset"] for row in site.rows()] == [*range(1, 226), *range(1, 6)]
    assert len({row["source_id"] for row in site.rows()}) == 2


def test_repeated_lines_are_separate_records(site):
    assert site.scan(lines(0, 1) * 3) == 3
    assert site.scan(lines(0, 1) * 5) == 2


def test_files_that_start_alike_but_differ_are_separate_sources(site):
    one, other = lines(0, 100) + lines(100, 110), lines(0, 100) + lines(200, 210)
    assert [site.scan(content) for content in (one, other, one, other)] == [110, 110, 0, 0]


def test_an_older_copy_adds_nothing(site, caplog):
    site.scan(lines(0, 200))
    assert site.scan(lines(0, 150), "old.log") == 0
    assert "shorter copy of access.log" in caplog.text


def test_small_files_share_commits_and_are_still_known_among_each_other(site):
    texts = [lines(20 * n, 20 * n + 20) for n in range(30)]
    texts[10:10] = [lines(0, 5), lines(25, 40) + lines(900, 901)]  # a shorter and a trimmed copy
    paths = [site.folder / f"access.log.{n}" for n in range(len(texts))]
    for path, text in zip(paths, texts, strict=True):
        path.write_text(text)
    assert site.scan_files(*paths) == 601
    assert sorted(site.text().splitlines()) == sorted(
        (lines(0, 600) + lines(900, 901)).splitlines()
    )
    assert len({row["batch_id"] for row in site.rows()}) <= 3
    assert site.scan_files(*paths) == 0


def test_a_stop_among_small_files_keeps_those_that_were_read(site):
    paths, stop = [site.folder / f"{n}.log" for n in range(5)], threading.Event()
    for n, path in enumerate(paths):
        path.write_text(lines(n, n + 1))
    with pytest.raises(FraudIpError, match=r"stopped in .*2\.log"):
        site.scan_files(*paths, stop=stop, progress=lambda file, _: file == paths[1] and stop.set())
    assert site.text() == lines(0, 2)


def test_an_empty_file_commits_nothing(site):
    assert site.scan("") == 0 and not (site.out / "_commits").exists()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_windows_files_give_the_same_records(site, small_blocks, encoding):
    site.scan(lines(0, 30).replace("\n", "\r\n").encode(encoding))
    assert site.text() == lines(0, 30)


def test_a_truncated_gzip_keeps_its_whole_lines_and_the_mended_file_adds_the_rest(site):
    packed = gzip.compress(lines(0, 3000).encode())
    with pytest.raises(FraudIpError, match="truncated"):
        site.scan(packed[: len(packed) // 2])
    assert 0 < len(site.rows()) < 3000
    site.scan(packed)
    assert site.text() == lines(0, 3000)


def test_an_interrupted_scan_says_so_and_resumes(site, small_blocks):
    stop = threading.Event()
    with pytest.raises(FraudIpError, match="scan it again"):
        site.scan(lines(0, 100), stop=stop, progress=lambda path, size: stop.set())
    assert 0 < site.scan(lines(0, 100)) < 100
    assert site.text() == lines(0, 100)


class Unreachable:
    def match(self, clients):
        raise UnavailableError("the lookup is away")


def unreachable(settings):
    return Unreachable()


def test_a_failing_lookup_commits_nothing(site):
    site.settings = {"lookup": f"{__name__}:unreachable"}
    with pytest.raises(UnavailableError, match="the lookup is away"):
        site.scan(lines(0, 5))
    assert site.rows() == []


@pytest.mark.parametrize("step", [100, 3])
def test_offenders_are_the_same_however_often_the_scan_restarts(site, step):
    login = {"count": 5, "within": "1m", "status": [401], "path": "/login", "expires": "4h"}
    site.rules(
        {
            "allow": {"staff": {"entries": ["192.0.2.9"]}},
            "block": {"ours": {"entries": [LISTED]}},
            "thresholds": {"login": login},
        }
    )
    log = [
        log_line(client, f"05/Mar/2024:10:00:{second:02} +0000", "/login", status)
        for second in range(6)
        for client, status in (("192.0.2.1", 401), ("192.0.2.2", 200), ("192.0.2.9", 401), (f"2001:db8::{second + 1}", 401))
    ]  # fmt: skip
    for end in range(step, len(log) + step, step):
        site.scan("\n".join(log[:end]) + "\n")
    found = {
        (r["rule"], r["client"], r["hits"], r["event_time"], r["expires_at"])
        for r in site.rows("offenders")
    }
    times = (datetime(2024, 3, 5, 10, 0, 4), datetime(2024, 3, 5, 14, 0, 4))
    assert found == {("login", client, 5, *times) for client in ("192.0.2.1", "2001:db8::/64")}
    assert len(site.rows("offenders")) == 2 and len(list((site.out / "_state").iterdir())) <= 4


@pytest.mark.parametrize(
    ("name", "hits", "clients"), [("demo16.txt", 642, 110), ("ipsum.txt", 32, 4)]
)
def test_a_real_log_gives_the_counts_of_grepcidr(shared, tmp_path, name, hits, clients):
    data = shared / "data"
    done = run(
        "scan", data / "apache_2015.log", "--list", data / name, settings={"output.path": tmp_path}
    )
    assert done.stdout.startswith(f"10000 records, {hits} fraud")
    fraud = [row["client"] for row in rows(tmp_path, "fraudips")]
    assert (len(rows(tmp_path, "iprecords")), len(fraud), len(set(fraud))) == (10000, hits, clients)


def test_the_shared_log_cases_come_out_right_in_the_tables(shared, tmp_path):
    cases = yaml.safe_load((shared / "cases/logs.yaml").read_text())
    for number, group in enumerate(cases["groups"]):
        (tmp_path / str(number)).mkdir()
        site = Site(tmp_path / str(number))
        site.rules({"block": {"cases": {"entries": cases["list"]}}})
        site.settings = group["settings"]
        site.scan("".join(f"{case['line']}\n" for case in group["cases"]))
        fraud = {row["source_offset"]: row for row in site.rows("fraudips")}
        for case, raw in zip(group["cases"], site.rows(), strict=True):
            row = raw | fraud.get(raw["source_offset"], {}) | {"rejected": bool(raw["error"])}
            row["event_time"] = row["event_time"] and row["event_time"].isoformat()
            assert {key: row[key] for key in case["want"]} == case["want"], case["name"]


def test_a_folder_is_scanned_to_any_depth_but_for_hidden_files_and_the_tables(site):
    logs = site.folder / "logs"
    site.out = logs / "tables"
    names = ["a.log", "b/c/d.log", "e.log", ".swap", "_SUCCESS", "_temporary/f.log"]
    for number, name in enumerate(names):
        (logs / name).parent.mkdir(parents=True, exist_ok=True)
        (logs / name).write_text(lines(number, number + 1))
    assert [scan_files(site.loaded(), [logs]).records for _ in range(2)] == [3, 0]
    assert site.text() == lines(0, 3)


def test_an_empty_folder_and_an_unknown_scheme_are_refused(site):
    (empty := site.folder / "empty").mkdir()
    for name, cause in ((empty, "empty has no files"), ("gs://logs/", "this machine, on hdfs")):
        with pytest.raises(UsageError, match=cause):
            scan_files(site.loaded(), [name])
