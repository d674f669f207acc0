import pickle

import numpy as np
import pyarrow as pa
import pytest

from fraud_ip.addresses import format_ipv4
from fraud_ip.addresses.sorted_keys import SortedKeys
from fraud_ip.lists.spec import DEMO_LIST_NAME
from fraud_ip.lookup import Verdict
from fraud_ip.lookup.memory import lookup_of
from fraud_ip.rules.in_force import open_lookup
from fraud_ip.settings import load_settings
from tests.support.product import ROOT


@pytest.mark.parametrize("spread", [2**10, 2**22, 2**32])
def test_the_search_agrees_with_numpy_however_the_keys_cluster(spread):
    random = np.random.default_rng(spread)
    keys = np.unique(random.integers(spread, size=50_000, dtype=np.uint32)) | np.uint32(1)
    wanted = np.concatenate([keys, keys - 1, keys + 1, np.array([0, 2**32 - 1], np.uint32)])
    assert (SortedKeys(keys).floor(wanted) == np.searchsorted(keys, wanted, "right") - 1).all()


def test_a_large_list_is_exact_and_its_pickle_small(tmp_path):
    addresses = np.unique(np.random.default_rng(1).integers(2**32, size=400_000, dtype=np.uint32))
    path = tmp_path / "large.txt"
    path.write_text("\n".join(format_ipv4(addresses[::2]).to_pylist()))
    pickled = pickle.dumps(open_lookup(load_settings(None, {}, [str(path)])))
    blocked = pickle.loads(pickled).match(format_ipv4(addresses)).blocked
    assert blocked[::2].all()
    assert not blocked[1::2].any()
    assert len(pickled) < 10 * len(addresses[::2])


def test_many_domains_are_told_apart(tmp_path):
    path = tmp_path / "domains.txt"
    path.write_text("\n".join(f"h{n}.example" for n in range(0, 40_000, 2)))
    names = pa.array([f"www.h{n}.example" for n in range(40_000)])
    blocked = lookup_of(load_settings(), [str(path)]).match(names).blocked
    assert blocked.tolist() == [True, False] * 20_000


def test_with_no_rules_file_nobody_is_flagged(caplog):
    lookup = open_lookup(load_settings())
    assert not lookup.lists() and not lookup.is_fraud("91.0.0.1")
    assert "rules.file is unset" in caplog.text


def test_the_shipped_rules_say_that_they_are_a_demonstration(caplog):
    (info,) = open_lookup(load_settings(ROOT / "conf/streaming.properties")).lists()
    assert (info.name, info.entries, info.coverage) == (DEMO_LIST_NAME, 16, 2**28)
    assert ["demonstration rules" in message for message in caplog.messages] == [True]


def test_a_lookup_of_given_entries_ignores_the_rules():
    lookup = lookup_of(load_settings(), entries=["192.0.2.0/24"])
    assert lookup.match(pa.array(["192.0.2.1", "10.0.0.1"])).to_list() == [
        Verdict.blocked("entries", "192.0.2.0/24"),
        Verdict.unlisted(),
    ]
