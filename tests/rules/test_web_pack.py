import random
import re
from datetime import timedelta
from importlib import resources

import pytest
import yaml

from fraud_ip.rules.parsing import parse_rules
from producer.attacks import AttackedShop
from tests.rules import benign
from tests.rules.judged import START, line, offenders
from tests.support.product import ROOT

PACK = yaml.safe_load((resources.files("fraud_ip.rules.packs") / "web.yaml").read_text())
WITH_CRAWLERS = """
packs: [web]
tag: {googlebot: {entries: [192.0.2.0/24]}, bingbot: {entries: [192.0.2.0/24]}}
"""
AGENTS = {"CHROME": benign.POPULAR, "OLD": benign.OUTDATED, "GOOGLEBOT": benign.GOOGLEBOT}
DAY = 86_400


def lines_of(sample, start):
    """(time, client, rest) for one sample, or for several that go together."""
    for text in sample if isinstance(sample, list) else [sample]:
        times, step, text = re.fullmatch(r"(?:(\d+)x(\d+)s )?(.*)", text).groups()
        text = re.sub(r'(" \d{3})', r"\1 500", text, count=1)
        for n in range(int(times or 1)):
            filled = re.sub("|".join(AGENTS), lambda found: AGENTS[found[0]], text)
            yield start + n * int(step or 0), *filled.replace("{n}", str(n + 1)).split(" ", 1)


@pytest.fixture(scope="module")
def fired(tmp_path_factory):
    """The rules that each sample sets off. Samples lie ten days apart in one log."""
    samples = [
        (name, kind, number, sample)
        for name, rule in PACK["thresholds"].items()
        for kind in ("fires", "quiet")
        for number, sample in enumerate(rule[kind])
    ]
    starts = [(n - len(samples)) * 10 * DAY for n in range(len(samples))]
    lines = [
        each for start, s in zip(starts, samples, strict=True) for each in lines_of(s[3], start)
    ]
    log = [line(*each) for each in sorted(lines)]
    found = {sample[:3]: set() for sample in samples}
    for row in offenders(tmp_path_factory.mktemp("samples"), WITH_CRAWLERS, log):
        place = (row["event_time"] - START.replace(tzinfo=None)) // timedelta(days=10)
        found[samples[place][:3]].add(row["rule"])
    return found


@pytest.mark.parametrize("name", PACK["thresholds"])
def test_a_rule_fires_on_its_samples_and_only_on_those_that_it_should(fired, name):
    outcomes = {key[1:]: f"web.{name}" in rules for key, rules in fired.items() if key[0] == name}
    assert outcomes == {key: key[0] == "fires" for key in outcomes}
    assert {kind for kind, _ in outcomes} == {"fires", "quiet"}


def test_the_docs_give_each_rules_action_limit_and_sentences():
    page = (ROOT / "docs" / "rules.md").read_text()
    for rule in parse_rules(WITH_CRAWLERS, "/rules.yaml").thresholds:
        keys = PACK["thresholds"][rule.name.removeprefix("web.")]
        limit = f"{keys['count']} in {keys['within']}" if "within" in keys else "1"
        told = (f"`{rule.name}`", rule.action, limit, keys["catches"], keys["fooled_by"])
        assert f"| {' | '.join(told)} |" in page


@pytest.mark.parametrize("seed", range(3))
def test_honest_traffic_is_never_blocked_and_hardly_watched(tmp_path, seed):
    rng = random.Random(seed)
    requests = sorted(request for kind in benign.KINDS for request in kind(rng))
    found = offenders(tmp_path, "packs: [web]", [line(*each) for each in requests])
    assert [row for row in found if row["action"] == "block"] == []
    clients = {client for _, client, _ in requests}
    assert len({row["client"] for row in found}) < len(clients) / 100


def test_a_link_or_a_page_elsewhere_cannot_get_a_visitor_or_a_crawler_blocked(tmp_path):
    targets = ["/.env", "/.git/config", "/wp-login.php", "/xmlrpc.php", "/?f=../../../etc/passwd"]
    previews = (benign.GOOGLEBOT, "Slackbot-LinkExpanding 1.0", "WhatsApp/2.24", "Mastodon/4.2")
    visitors = [(agent, "-") for agent in (*benign.BROWSERS, *previews)]
    visitors += [(agent, "https://prank.example/") for agent in (*benign.BROWSERS, benign.OUTDATED)]
    lines = [
        line(0, f"203.0.113.{n}", benign.request(f"{method} {target}", 404, referrer, agent))
        for n, (agent, referrer) in enumerate(visitors)
        for method in ("GET", "HEAD", "POST")
        for target in targets
    ]
    assert {row["action"] for row in offenders(tmp_path, "packs: [web]", lines)} == {"watch"}


def test_a_neighbour_of_a_guessing_network_is_not_blocked_for_logging_in(tmp_path):
    def login(n, client, status):
        return line(
            n * 9, client, benign.request("POST /login", status, benign.SITE, benign.POPULAR)
        )

    lines = [login(n, f"203.0.113.{n + 1}", 401) for n in range(200)]
    lines.insert(100, login(100, "203.0.113.250", 302))
    found = offenders(tmp_path, "packs: [web]", lines)
    assert found[0]["reason"].endswith("within 1h (limit 20), 100% of them failed")
    assert {row["client"] for row in found if row["action"] == "block"} == {
        f"203.0.113.{n + 1}" for n in range(200)
    }


def test_a_sites_own_paths_replace_the_packs_and_serve_its_own_rules(tmp_path):
    rules = """
        packs: [web]
        paths: {login: [/Anmelden]}
        thresholds: {mine: {count: 20, within: 1m, path: $login}}
    """
    lines = [
        line(n, client, benign.request(f"POST {path}", 401, "-", benign.POPULAR))
        for n in range(20)
        for client, path in (("203.0.113.1", "/Anmelden"), ("203.0.113.2", "/login"))
    ]
    found = {(row["rule"], row["client"]) for row in offenders(tmp_path, rules, lines)}
    assert found == {("web.login", "203.0.113.1"), ("mine", "203.0.113.1")}


def test_each_of_the_producers_attacks_is_caught_and_none_of_its_customers(tmp_path):
    shop, again = AttackedShop(7), AttackedShop(7)
    lines = [shop.line(START + timedelta(seconds=n / 400)).decode() for n in range(8000)]
    assert again.line(START).decode() == lines[0]
    clients = {each.split()[0] for each in lines[:3000]}
    attackers = re.compile(r"203\.0\.113\.|100\.(6[4-9]|[7-9]\d|1[01]\d|12[0-7])\.")
    found = offenders(tmp_path, "packs: [web]", lines)
    caught = {row["client"] for row in found}
    assert caught >= set(filter(attackers.match, clients))
    assert all(map(attackers.match, caught))
    kinds = "probe exploit proxy login login-network card-testing form-spam scraping campaign"
    assert {row["rule"] for row in found} >= {f"web.{kind}" for kind in kinds.split()}
