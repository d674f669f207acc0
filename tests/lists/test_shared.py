"""The optional cases and real lists beside the checkout."""

from collections import Counter

import pyarrow as pa
import pytest
import yaml

from fraud_ip.errors import UsageError
from fraud_ip.lists.readers.reading import read_list
from fraud_ip.lookup.memory import lookup_of
from fraud_ip.settings import load_settings


@pytest.mark.parametrize("cases", ["lists.yaml", "more_lists.yaml"])
def test_every_case_has_its_right_result(shared, tmp_path, cases):
    for case in yaml.safe_load((shared / "cases" / cases).read_text()):
        block, allow = tmp_path / case["file"], tmp_path / "allowed.txt"
        block.write_bytes(case["text"].encode())
        allow.write_text(case.get("allow", "unused.example"))
        if "refused" in case:
            with pytest.raises(UsageError, match=case["refused"]):
                lookup_of(load_settings(), [str(block)])
            continue
        lookup = lookup_of(load_settings(), [str(block)], allow_files=[str(allow)])
        assert list(filter(lookup.is_fraud, case["hit"] + case["miss"])) == case["hit"], case[
            "name"
        ]


@pytest.mark.parametrize(
    "name", ["demo16.txt", "ipsum.txt", "tor-exit-nodes.lst", "p2p_spy.txt", "hosts_spy.txt"]
)
def test_every_line_of_a_real_list_is_an_entry(shared, name):
    data = (shared / "data" / name).read_bytes()
    reading = read_list(data, name)
    assert reading.skipped is None
    assert len(reading.entries) == len({s for s in data.splitlines() if s and s[:1] != b"#"})


@pytest.mark.parametrize(("name", "rows", "clients"), [("demo16", 642, 110), ("ipsum", 32, 4)])
def test_a_real_log_has_its_known_hits(shared, name, rows, clients):
    lines = (shared / "data" / "apache_2015.log").read_bytes().splitlines()
    asked = pa.array([line.split()[0].decode() for line in lines])
    lookup = lookup_of(load_settings(), [str(shared / "data" / f"{name}.txt")])
    hits = Counter(asked.filter(lookup.match(asked).blocked).to_pylist())
    assert (hits.total(), len(hits)) == (rows, clients)
