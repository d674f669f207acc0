import re
from datetime import timedelta
from importlib import resources

import pytest
import yaml

from fraud_ip.errors import UsageError
from fraud_ip.parsing.events import NAMES
from fraud_ip.rules.language.parsing import parse_rules
from fraud_ip.tables.hql import named_query
from tests.rules.judged import START, offenders
from tests.support.manual import actions_in
from tests.support.traffic import event

PACK = yaml.safe_load((resources.files("fraud_ip.rules.packs") / "events.yaml").read_text())
RULES, APART = "packs: [events]", timedelta(days=100)
OWNER = "203.0.113.1"


def events_of(sample, start=START):
    for text in sample if isinstance(sample, list) else [sample]:
        early, times, step, text = re.fullmatch(
            r"(YESTERDAY )?(?:(\d+)x(\d+)s )?(.*)", text
        ).groups()
        for n in range(int(times or 1)):
            when = start + timedelta(days=-bool(early), seconds=n * int(step or 0))
            client, name, outcome, account, *card = text.replace("{n}", str(n + 1)).split()
            yield event(when, client, name, outcome, account, card="".join(card))


def test_each_rule_fires_on_its_samples_and_only_on_those_that_it_should(tmp_path):
    samples = [
        (f"events.{name}", kind, sample)
        for name, rule in PACK["thresholds"].items()
        for kind in ("fires", "quiet")
        for sample in rule[kind]
    ]
    lines = [e for n, own in enumerate(samples, 1) for e in events_of(own[2], START - n * APART)]
    found = {
        (-((row["event_time"] - START.replace(tzinfo=None)) // APART), row["rule"])
        for row in offenders(tmp_path, RULES, sorted(lines))
    }
    wrong = [s for n, s in enumerate(samples, 1) if ((n, s[0]) in found) != (s[1] == "fires")]
    assert wrong == []


def test_the_docs_give_each_rule_and_the_names_agree():
    rules = parse_rules(RULES, "/rules.yaml").thresholds
    assert actions_in("events.md", "events") == {rule.name: rule.action for rule in rules}
    assert all(keys["catches"] and keys["fooled_by"] for keys in PACK["thresholds"].values())
    assert {n: PACK["filters"][f"events.{n}"]["event"]["regex"] for n in NAMES} == NAMES
    assert f"'{NAMES['login']}'" in named_query("accounts-at-risk")


def test_an_attack_on_an_account_stops_neither_its_owner_nor_a_typo_away_from_home(tmp_path):
    attack = ["40x9s 198.18.{n}.7 login failure ANN", "40x9s 198.19.{n}.7 payment failure ann c{n}"]
    owner = [f"YESTERDAY {OWNER} payment success ann own", f"5x60s {OWNER} login failure ann"]
    owner += [f"{OWNER} payment failure ann own", "192.0.2.1 login failure ann"]
    lines = [
        *events_of(attack + owner),
        *events_of("192.0.2.1 login success ann", START + timedelta(seconds=9)),
    ]
    found = offenders(tmp_path, RULES, sorted(lines))
    assert {row["action"] for row in found} == {"challenge"}
    assert {row["client"] for row in found} == {
        f"198.{a}.{n}.7" for a in (18, 19) for n in range(1, 41)
    }


def test_a_rule_reads_only_its_own_source_and_may_ask_the_other(shop):
    shop.file(
        """thresholds:
          any-request: {count: 2, within: 1m}
          coupon: {from: events, event: Coupon, per: account, count: 2, within: 1m}
          cold: {from: events, not: {seen: {from: requests, before: 1m}}, count: 1}""",
        "rules.yaml",
    )
    shop.visit(OWNER, when=START)
    lines = events_of([f"{OWNER} coupon failure Ann", "192.0.2.1 COUPON success ann"])
    shop.run("scan", shop.file("".join(f"{line}\n" for line in lines)))
    expected = {("coupon", OWNER), ("coupon", "192.0.2.1"), ("cold", "192.0.2.1")}
    stored = shop.json("query", "SELECT * FROM offenders", "--engine", "duckdb")
    assert {(row["rule"], row["client"]) for row in stored} == expected
    assert {row["reason"] for row in stored} == {
        "2 events with event coupon for account ann within 1m (limit 2)",
        "1 event with not (seen () with the same client from -60s to +0s), coupon ann (success)",
    }
    assert "Clients blocked: 2" in shop.run("backtest") and "coupon ann (failure)" in shop.run(
        "backtest"
    )


@pytest.mark.parametrize(
    ("rules", "problem"),
    [
        ("thresholds: {a: {not: {outcome: success}, count: 1}}", "have no outcome; add `from: ev"),
        ("thresholds: {a: {per: account, count: 1}}", "requests have no account"),
        ("thresholds: {a: {from: events, status: 401, count: 1}}", "events have no status"),
        ("thresholds: {a: {seen: {from: events, same: card, before: 1m}, count: 1}}", "no card"),
        ("incidents: {stufing: {action: challenge}}", "stuffing"),
        ("incidents: {flood: {action: block}}", "challenge"),
        ("incidents: {flood: {path: /a}}", "add `action: challenge`"),
    ],
)
def test_a_slip_is_refused(rules, problem):
    with pytest.raises(UsageError, match=re.escape(problem)):
        parse_rules(rules, "/rules.yaml")
