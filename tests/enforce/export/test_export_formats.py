"""Each format in its real tool, inside a network namespace that ends with the test."""

import os
import re
import subprocess
from ipaddress import ip_address

import pytest

from fraud_ip.enforce.export.formats import FORMATS, BlockList, render
from fraud_ip.settings.keys import EXPORT_FORMATS
from tests.support.scans import lacking, tool

FIRST = BlockList(
    ["192.0.2.1", "203.0.113.7"],
    ["2001:db8::1", "2001:db8:1::/64"],
    ["255.255.255.255", "a.bad.example"],
)
SECOND = BlockList(["203.0.113.7"], ["2001:db8:1::/65", "2001:db8:1:0:8000::", "2001:db8:2::/64"])
MANY = BlockList([str(ip_address("198.18.0.0") + number) for number in range(70_000)])
EMPTY = BlockList()


def isolated(script, folder):
    unshare = [tool("unshare"), "-n", *["-r"] * (os.geteuid() != 0)]
    if subprocess.run([*unshare, "true"], capture_output=True).returncode:
        lacking("network namespaces are not permitted")
    done = subprocess.run(
        [*unshare, "sh", "-ec", script], cwd=folder, capture_output=True, text=True, timeout=300
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def loaded_in_turn(folder, file_format, load, show, lists):
    """What the kernel holds after each file."""
    for number, blocked in enumerate(lists):
        (folder / str(number)).write_text(render(blocked, file_format))
    steps = (f'file={number}; {load}; {show}; echo "==="' for number in range(len(lists)))
    entry = r"(?:\d+\.){3}\d+|2001:[\w:/]+"
    return [
        set(re.findall(entry, held))
        for held in isolated("\n".join(steps), folder).split("===")[:-1]
    ]


def entries(lists):
    return [{*blocked.ipv4, *blocked.ipv6} for blocked in lists]


@pytest.mark.parametrize("blocked", [FIRST, SECOND, EMPTY])
def test_nginx_accepts_the_file(tmp_path, blocked):
    (tmp_path / "deny.conf").write_text(render(blocked, "nginx"))
    temporary = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    (tmp_path / "nginx.conf").write_text(
        f"user root; pid pid; events {{}} http {{ access_log off; include deny.conf;"
        f" {' '.join(f'{name}_temp_path {name};' for name in temporary)} }}"
    )
    shown = isolated(f'{tool("nginx")} -T -e stderr -p "$PWD" -c nginx.conf 2>&1', tmp_path)
    assert [set(re.findall(r"(?m)^deny (.*);$", shown))] == entries([blocked])
    assert "[warn]" not in shown


def test_each_nftables_file_replaces_the_sets_and_keeps_the_rules_that_use_them(tmp_path):
    nft, lists = tool("nft"), [EMPTY, FIRST, FIRST, SECOND, MANY, EMPTY]
    (tmp_path / "rules").write_text(
        "table inet fraud_ip { chain input { ip saddr @blocked4 drop; ip6 saddr @blocked6 drop; }; }\n"
    )
    load = f"{nft} -c -f $file; {nft} -f $file; [ $file != 0 ] || {nft} -f rules"
    # The kernel grows a large set in the background, and a listing made meanwhile may skip some.
    settle = f": >held; until {nft} list ruleset >next; cmp -s held next; do mv next held; done"
    show = f"{settle}; cat held; grep -q 'saddr @blocked6 drop' held"
    assert loaded_in_turn(tmp_path, "nftables", load, show, lists) == entries(lists)


def test_each_ipset_file_replaces_the_sets(tmp_path):
    ipset, lists = tool("ipset"), [EMPTY, FIRST, FIRST, SECOND, MANY, EMPTY]
    held = loaded_in_turn(tmp_path, "ipset", f"{ipset} restore < $file", f"{ipset} save", lists)
    assert held == entries(lists)


def test_an_ipv4_network_fits_the_nftables_set_of_addresses(tmp_path):
    nft, lists = tool("nft"), [FIRST, BlockList(["203.0.113.6/31"])]
    held = loaded_in_turn(tmp_path, "nftables", f"{nft} -f $file", f"{nft} list ruleset", lists)
    assert held[1] == {"203.0.113.6", "203.0.113.7"}


@pytest.mark.parametrize("file_format", ["nginx", "nftables", "ipset"])
def test_a_firewall_format_says_what_it_left_out(file_format, caplog):
    assert "a.bad.example" not in render(FIRST, file_format)
    assert "left out 2" in caplog.text and "255.255.255.255, a.bad.example" in caplog.text


def test_a_plain_list_is_nothing_but_its_entries():
    assert render(FIRST, "plain").splitlines() == [*FIRST.ipv4, *FIRST.ipv6, *FIRST.others]
    assert render(EMPTY, "plain") == ""


def test_the_setting_takes_every_format_that_there_is():
    assert tuple(FORMATS) == EXPORT_FORMATS
