"""`pardon` and `block`, and that every command gives the one decision."""

import os
from datetime import datetime, timedelta, timezone
from ipaddress import ip_address, ip_network

import pytest

from fraud_ip.errors import UnavailableError, UsageError
from fraud_ip.infra.storage import LocalStorage
from fraud_ip.tables import inbox
from fraud_ip.tables.overrides import Override
from tests.support.product import rows
from tests.support.shop import ATTACKER, LISTED, PROXY, RULES, SHOPPER


def everywhere(shop, client):
    """Whether it is blocked, by export, explain, the query and the report alike."""
    (explained,) = shop.json("explain", client)
    (row,) = (row for row in shop.json("query", "suspects") if row["client"] == client)
    shop.run("report", "--out", shop.folder / "report.html")
    page = (shop.folder / "report.html").read_text()
    shown = page.partition(f"<code>{client}</code>")[2].partition("</tr>")[0]
    answers = {
        client in shop.exported(),
        explained["blocked"],
        row["blocked"],
        ">blocked<" in shown,
    }
    assert len(answers) == 1
    assert (">active<" in page) <= bool(shop.exported())
    return answers.pop()


def test_a_pardon_ends_the_offence_and_counting_starts_afresh(shop):
    shop.attack()
    assert everywhere(shop, ATTACKER)
    assert shop.json("check", ATTACKER)[0]["is_fraud"] is False
    assert f"but {ATTACKER} is blocked until" in shop.said

    said = shop.run(
        "pardon", ATTACKER, "--reason", "forgot <b>her</b> password", "--author", "desk"
    )
    assert said == f"{ATTACKER} is not blocked: pardon by desk (forgot <b>her</b> password)\n"
    assert not everywhere(shop, ATTACKER)
    (stored,) = rows(shop.output, "overrides")
    assert [stored[name] for name in ("client", "action", "author", "expires_at")] == [
        *(ATTACKER, "pardon", "desk", None)
    ]

    assert shop.attack(times=2).offenders == 0 and not everywhere(shop, ATTACKER)
    assert shop.attack(times=1).offenders == 1 and everywhere(shop, ATTACKER)
    again, first = shop.json("explain", ATTACKER)[0]["offences"]
    assert {first["state"], again["state"]} == {"pardoned", "active"}
    assert not any("in a row" in each["reason"] for each in (first, again))


def test_a_pardon_ends_an_offence_whose_log_clock_is_ahead(shop):
    ahead = datetime.now(timezone.utc) + timedelta(hours=2)
    shop.attack(when=ahead)
    shop.run("pardon", ATTACKER, "--reason", "a customer")
    assert shop.attack(times=2, when=ahead).offenders == 0 and shop.exported() == []
    assert shop.attack(times=1, when=ahead).offenders == 1 and shop.exported() == [ATTACKER]


def test_a_pardon_for_a_time_spares_from_lists_and_new_offences(shop):
    shop.visit(LISTED)
    assert everywhere(shop, LISTED)
    shop.run("pardon", "192.0.2.0/24", "--reason", "our office", "--for", "1h")
    assert shop.attack(LISTED).offenders == 1 and not everywhere(shop, LISTED)
    assert shop.json("check", LISTED)[0]["is_fraud"] and "not blocked: pardon" in shop.said
    shop.run("block", LISTED, "--reason", "it was not", "--for", "1h")
    assert everywhere(shop, LISTED)


def test_a_client_that_is_allowed_today_is_not_active(shop):
    shop.attack()
    shop.file(f"{RULES}allow: {{ours: {{entries: [{ATTACKER}]}}}}", "rules.yaml")
    assert not everywhere(shop, ATTACKER)
    assert shop.json("explain", ATTACKER)[0]["offences"][0]["state"] == "allowed"


def test_a_trusted_proxy_is_no_offender_and_is_never_exported(shop, caplog):
    assert shop.attack(PROXY).offenders == 0
    assert shop.json("backtest") == []
    shop.options |= {"trusted.proxies": "", "protect": "none"}
    assert shop.attack(PROXY).offenders == shop.attack("2001:db8::1").offenders == 1
    assert PROXY in shop.exported() and f"private addresses, such as {PROXY}" in caplog.text

    shop.options["trusted.proxies"] = f"{PROXY},2001:db8::5"
    shop.run("block", "10.0.0.0/24", "--reason", "noisy", "--for", "1h")
    assert "not blocked: trusted proxy" in shop.run("block", PROXY, "--reason", "x", "--for", "1h")
    parts = list(map(ip_network, shop.exported()))
    assert not any(ip_address(proxy) in part for part in parts for proxy in (PROXY, "2001:db8::5"))
    assert sum(part.num_addresses for part in parts) == 255 + 2**64 - 1
    assert not everywhere(shop, PROXY)


def test_pardoning_an_ipv6_address_pardons_its_offending_network(shop):
    shop.attack("2001:db8::1")
    assert "2001:db8::/64 is not blocked" in shop.run("pardon", "2001:DB8::1", "--reason", "x")
    assert shop.exported() == []
    assert shop.attack("2001:db8::2").offenders == 1 and shop.exported() == ["2001:db8::/64"]
    shop.run("pardon", "2001:db8::/112", "--reason", "x")
    assert shop.exported() == []
    shop.run("undo", "2001:db8::1")
    assert shop.exported() == ["2001:db8::/64"]


def test_pardoning_an_ipv6_address_that_is_blocked_alone_leaves_its_neighbours(shop):
    shop.file("block: {bad: {entries: ['2001:db8::1', '2001:db8::2']}}", "rules.yaml")
    shop.visit("2001:db8::1"), shop.visit("2001:db8::2")
    for client in ("2001:db8::3", "2001:db8::4"):
        shop.run("block", client, "--reason", "x", "--for", "1h")
    for client in ("2001:db8::1", "2001:db8::3"):
        shop.run("pardon", client, "--reason", "x")
    assert shop.exported() == ["2001:db8::2", "2001:db8::4"]


def test_undo_withdraws_one_override_at_a_time_and_the_history_keeps_all(shop):
    shop.attack()
    shop.run("pardon", ATTACKER, "--reason", "a customer", "--author", "desk")
    shop.run("block", ATTACKER, "--reason", "no", "--for", "9h", "--author", "boss")
    said = shop.run("undo", ATTACKER)
    assert f"Undid the block of {ATTACKER} by boss (no)." in said and "pardon by desk" in said
    assert not everywhere(shop, ATTACKER)
    assert "offence against login" in shop.run("undo", ATTACKER) and everywhere(shop, ATTACKER)
    with pytest.raises(UsageError, match="has no pardon, manual block or challenge to undo"):
        shop.run("undo", ATTACKER)
    history = shop.json("explain", ATTACKER)[0]["overrides"]
    assert [(row["action"], bool(row["undone_at"])) for row in history] == [
        *(("undo", False), ("undo", False), ("block", True), ("pardon", True))
    ]
    assert len(rows(shop.output, "overrides")) == 4


def test_an_undone_block_leaves_the_lists_in_force_and_an_undone_pardon_the_counts(shop):
    shop.attack(times=2)
    shop.run("block", LISTED, "--reason", "x", "--for", "1h")
    shop.run("pardon", ATTACKER, "--reason", "x")
    shop.run("undo", LISTED), shop.run("undo", ATTACKER)
    assert shop.exported() == []
    shop.visit(LISTED), shop.attack(times=1)
    assert shop.exported() == [LISTED, ATTACKER]


def test_a_wide_override_shows_whom_it_touches_and_is_undone_whole(shop):
    shop.attack(), shop.attack("203.0.7.1"), shop.visit(LISTED), shop.visit(SHOPPER, 2)
    shop.visit("198.51.7.7")
    said = shop.run("pardon", "203.0.0.0/16", "--reason", "x")
    assert f"lifts 2 of 3 bans: 203.0.7.1, {ATTACKER}." in said and shop.exported() == [LISTED]
    with pytest.raises(UsageError, match=r"the newest that touches it is of 203\.0\.0\.0/16"):
        shop.run("undo", ATTACKER)
    assert "203.0.0.0/16 is partly blocked" in shop.run("undo", "203.0.0.0/16")
    assert len(shop.exported()) == 3
    said = shop.run("block", "198.51.0.0/16", "--reason", "x", "--for", "1h")
    assert f"covers 2 clients seen in the last 30 days: {SHOPPER}, 198.51.7.7." in said
    assert "covers" not in shop.run("block", f"{SHOPPER}/24", "--reason", "x", "--for", "1h")


@pytest.mark.parametrize(
    "args",
    [
        ["block", ATTACKER, "--for", "1h", "--reason", "x"],
        ["pardon", ATTACKER, "--reason", "x"],
        ["undo", ATTACKER],
        ["explain", ATTACKER],
        ["query", "suspects"],
        ["export"],
    ],
)
def test_missing_tables_are_not_taken_for_nobody_being_blocked_nor_started_anew(shop, args):
    with pytest.raises(UnavailableError, match="has no tables"):
        shop.run(*args)
    assert not shop.output.exists()


def test_everybody_can_be_pardoned_for_a_time(shop):
    shop.attack(), shop.attack("2001:db8::1"), shop.visit(LISTED)
    for everybody in ("0.0.0.0/0", "::/0"):
        assert shop.exported()
        assert "is not blocked" in shop.run("pardon", everybody, "--reason", "x", "--for", "1h")
    assert shop.exported() == []


def test_a_pardon_counts_while_it_waits_in_the_inbox(shop):
    shop.attack()
    waiting = Override(ATTACKER, "pardon", "why", "who", datetime.now().timestamp(), None)
    inbox.submit(LocalStorage(shop.output), f"{inbox.OVERRIDE}1", waiting)
    assert not everywhere(shop, ATTACKER) and rows(shop.output, "overrides") == []
    shop.visit(SHOPPER)
    assert not everywhere(shop, ATTACKER) and len(rows(shop.output, "overrides")) == 1


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a folder away")
def test_root_makes_no_folder_in_the_tables_of_another_user(shop, caplog):
    shop.attack()
    os.chown(shop.output, 65534, -1)
    shop.run("pardon", ATTACKER, "--reason", "x")
    assert shop.exported() == [] == rows(shop.output, "overrides")
    assert "waits in the inbox" in caplog.text


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["block", "203.0.0.0/8", "--for", "1h", "--reason", "x"], "wider than the limit of /16"),
        (["block", "::/0", "--for", "1h", "--reason", "x"], "wider than the limit of /32"),
        (["pardon", "203.0.113.0/2", "--reason", "x"], r"a slip.*Did you mean 203.0.113.0/24\?$"),
        (["block", "203.0.113.7/16", "--for", "1h", "--reason", "x"], "write 203.0.0.0/16"),
        (["pardon", "2001:db8:1::/4", "--reason", "x"], "Did you mean 2001:db8:1::/48"),
        (["pardon", "192.0.0.0/2", "--reason", "x"], "wider than the limit of /8"),
        (["pardon", "0.0.0.0/0", "--reason", "x"], "add --for"),
        *(
            (["pardon", typo, "--reason", "x"], "is not an IP address or a host name")
            for typo in ("203.0.113.l7", "203.0.113.O", "2O3.0.ll3.x", "203.0.l13")
        ),
        (["pardon", "203.0.113.0/33", "--reason", "x"], "is not a network"),
        (["pardon", "'; DROP", "--reason", "x"], "is not an IP address or a host name"),
        (["pardon", ATTACKER, "--reason", " "], "--reason takes from 1"),
    ],
)
def test_bad_usage_is_named_and_stores_nothing(shop, args, message):
    with pytest.raises(UsageError, match=message):
        shop.run(*args)
    assert not shop.output.exists()
