"""Public logs and model-labelled cases, where they lie beside the checkout."""

import re
from datetime import datetime
from pathlib import Path

import pytest
import yaml

from tests.parsing.reading import rows
from tests.support.scanning import Site

SHARED = Path(__file__).resolve().parents[3] / "shared"
pytestmark = pytest.mark.skipif(not SHARED.is_dir(), reason="no sample data beside the checkout")


def test_the_labelled_cases_are_read():
    for group in yaml.safe_load((SHARED / "cases/logs.yaml").read_text())["groups"]:
        proxies = group["settings"].get("trusted.proxies", "").split()
        for case, row in zip(
            group["cases"],
            rows([case["line"] for case in group["cases"]], proxies=proxies),
            strict=True,
        ):
            row["rejected"] = row["error"] is not None
            row["event_time"] = row["event_time"] and f"{row['event_time']:%Y-%m-%dT%H:%M:%S}"
            names = case["want"].keys() & row.keys()
            assert {n: row[n] for n in names} == {n: case["want"][n] for n in names}, case["name"]


def test_the_cases_of_more_servers_are_scanned(tmp_path):
    cases = yaml.safe_load((SHARED / "cases/more_logs.yaml").read_text())
    for number, group in enumerate(cases["groups"]):
        (folder := tmp_path / str(number)).mkdir()
        site = Site(folder)
        site.rules({"block": {"ours": {"entries": cases["list"]}}})
        site.scan("".join(f"{case['line']}\n" for case in group["cases"]))
        found = {row["source_offset"]: row for row in site.rows("requests")}
        for line, case in enumerate(group["cases"], 1):
            row = found.get(line, {"event_time": None})
            row["event_time"] = row["event_time"] and f"{row['event_time']:%Y-%m-%dT%H:%M:%S}"
            assert {name: row.get(name) for name in case["want"]} == case["want"], case["name"]


def test_a_real_apache_log_agrees_with_a_plain_split():
    lines = (SHARED / "data/apache_2015.log").read_text().splitlines()
    for line, row in zip(lines, rows(lines), strict=True):
        words = line.split(" ")
        assert row["client"] == words[0]
        assert row["event_time"] == datetime.strptime(words[3] + words[4], "[%d/%b/%Y:%H:%M:%S%z]")
        assert (row["path"], row["status"]) == (words[6], int(words[8]))
        assert (row["user_agent"] or "-") == line.split('"')[5]


@pytest.mark.parametrize("name", ["apache_mixed.log", "nginx_mixed.log"])
def test_mixed_logs_give_each_lines_first_address_and_a_time(name):
    lines = (SHARED / "data" / name).read_text().splitlines()
    for line, row in zip(lines, rows(lines), strict=True):
        assert row["client"] == re.search(r"\d+\.\d+\.\d+\.\d+", line)[0]
        assert row["event_time"] is not None
