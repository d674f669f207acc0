"""Released commits must stay readable: add a file for a new format, and never edit these."""

import json
from dataclasses import asdict, replace
from pathlib import Path

import pytest

from fraud_ip.tables.inbox.changes import scan_digest
from fraud_ip.tables.log import checkpoints
from fraud_ip.tables.log.commit_log import CommitLog


def opened(disk, version):
    data = (Path(__file__).parent / f"commit_format_{version}.json").read_bytes()
    disk.write("_commits/7.json", data)
    return CommitLog(disk).newest(), json.loads(data)


def as_format_3(commit):
    state = commit.state
    rows = {table: dict(days) for table, days in state.rows.items()}
    plain = replace(
        state,
        files=dict(state.files),
        replacements=dict(state.replacements),
        rows=rows,
        shipped=dict(state.shipped),
        followed=dict(state.followed),
        objects=dict(state.objects),
    )
    raw = json.loads(json.dumps(asdict(replace(commit, state=plain))))
    raw["state"]["stand_ins"] = raw["state"].pop("replacements")
    later = [raw["state"].pop(name) for name in ("scans", "shipped", "followed", "objects")]
    later += [raw["state"].pop(name) for name in ("figures", "incidents", "open_incidents")]
    later += [counts.pop("repeats") for counts in (raw["counts"], raw["state"]["totals"])]
    for position in raw["state"]["files"].values():
        later += [position.pop(name) for name in ("key", "last_lines", "borrowed")]
    assert not any(later)
    return {"format": 3, **raw}


def test_format_1_opens_whole(disk):
    commit, expected = opened(disk, 1)
    assert commit.state.topics["q1Sh-9_ISia_zwGINzRvyQ"].next == {0: 120, 1: 7}
    for counts in (expected["counts"], expected["state"]["totals"]):
        counts |= {"unreadable_requests": 0, "unreadable_times": 0}
    expected["state"] |= {"without_requests": None, "drops": 0}
    expected["state"] |= {"scan_windows": None, "last_intake": None}
    expected["state"]["files"]["0123456789abcdef0123"]["may_have_header"] = True
    assert as_format_3(commit) == expected | {"format": 3}


def test_format_3_opens_whole(disk):
    commit, expected = opened(disk, 3)
    assert commit.state.without_requests == ((474880, 474883), (474897, 474898))
    assert as_format_3(commit) == expected


def test_a_change_that_was_sent_under_format_3_still_fits(disk):
    digest = "8e56c4ad5f8ab46e311a8c13ce8d45909f2defa921cb425b662079d9b3e785a3"
    assert scan_digest(opened(disk, 3)[0].state) == digest


@pytest.mark.parametrize("version", [1, 3])
@pytest.mark.parametrize("most_changes", [0, 100], ids=["in a checkpoint", "in the commit"])
def test_the_next_commit_carries_all_of_an_older_format(disk, monkeypatch, version, most_changes):
    monkeypatch.setattr(checkpoints, "MOST_CHANGES", most_changes)
    following = replace(opened(disk, version)[0], number=8)
    CommitLog(disk).append(following)
    disk.remove("_commits/7.json")
    assert as_format_3(CommitLog(disk).newest()) == as_format_3(following)
