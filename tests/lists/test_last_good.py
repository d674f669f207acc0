"""What the first release kept of a list opens, and gives way to a new reading of the same file."""

import hashlib
import ipaddress
import json
import time

import numpy as np
import pytest

from fraud_ip.errors import UsageError
from fraud_ip.lists.feeds.last_good import cache_folder
from fraud_ip.lists.feeds.loading import load_lists
from fraud_ip.lists.spec import ListSpec
from fraud_ip.settings import load_settings

CUSTOMERS = [f"192.0.2.{n}" for n in range(1, 31)]
ATTACKER = "203.0.113.7"
ALLOWING = "".join(f"allow {address};\n" for address in CUSTOMERS)
RULES = f"{ALLOWING}deny {ATTACKER};\n"


def keep_as_released(location, addresses):
    name = hashlib.sha256(json.dumps([str(location), None, None, None]).encode()).hexdigest()[:24]
    now = time.time()
    about = {"format": 1, "updated": now, "checked": now, "conditions": {}, "skipped": None}
    keys = np.array([int(ipaddress.ip_address(address)) for address in addresses], np.uint32)
    folder = cache_folder(load_settings()).root
    folder.mkdir(parents=True, exist_ok=True)
    np.savez(
        folder / f"{name}.npz",
        about=np.frombuffer(json.dumps(about).encode(), np.uint8),
        ipv4=np.stack([keys, keys]),
        ipv6=np.empty((2, 0), "S16"),
        domains=np.empty(0, np.uint8),
    )


def loaded(location, action="block"):
    (one,) = load_lists([ListSpec("a", action, str(location))], load_settings())
    return one.entries.text().to_pylist()


@pytest.mark.parametrize("action", ["block", "allow"])
def test_a_released_version_stands_in_for_a_missing_file(tmp_path, action):
    keep_as_released(tmp_path / "gone", CUSTOMERS)
    assert loaded(tmp_path / "gone", action) == CUSTOMERS


def test_one_file_is_kept_apart_as_a_block_list_and_an_allow_list(tmp_path):
    (path := tmp_path / "rules.conf").write_text(RULES)
    assert (loaded(path), loaded(path, "allow")) == ([ATTACKER], CUSTOMERS)
    path.unlink()
    assert (loaded(path), loaded(path, "allow")) == ([ATTACKER], CUSTOMERS)


def test_losing_the_misread_entries_is_no_shrink(tmp_path):
    (path := tmp_path / "rules.conf").write_text(RULES)
    keep_as_released(path, [*CUSTOMERS, ATTACKER])
    assert loaded(path) == [ATTACKER]


def test_a_released_version_still_guards_against_a_shrink(tmp_path):
    (path := tmp_path / "list.txt").write_text(f"{ATTACKER}\n")
    keep_as_released(path, CUSTOMERS)
    assert loaded(path) == CUSTOMERS


def test_a_misread_version_does_not_stand_in_for_its_refused_file(tmp_path):
    (path := tmp_path / "rules.conf").write_text(ALLOWING)
    keep_as_released(path, CUSTOMERS)
    with pytest.raises(UsageError, match="no entries to block"):
        loaded(path)


def test_a_kept_download_is_read_again_without_a_request(publisher):
    publisher.body = RULES.encode()
    loaded(publisher.url)
    keep_as_released(publisher.url, [*CUSTOMERS, ATTACKER])
    assert loaded(publisher.url) == [ATTACKER]
    assert len(publisher.requests) == 1
