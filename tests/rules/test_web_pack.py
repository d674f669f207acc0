import random
import re
from datetime import timedelta
from importlib import resources

import pytest
import yaml

from fraud_ip.rules.language.parsing import parse_rules
from producer.attacks import AttackedShop
from tests.rules import benign, hostile
from tests.rules.judged import START, line, offenders
from tests.support.manual import actions_in

PACK = yaml.safe_load((resources.files("fraud_ip.rules.packs") / "web.yaml").read_text())
WITH_CRAWLERS = """
packs: [web]
tag: {googlebot: {entries: [192.0.2.0/24]}, bingbot: {entries: [192.0.2.0/24]}}
"""
AGENTS = {"CHROME": benign.POPULAR, "OLD": benign.OUTDATED, "GOOGLEBOT": benign.GOOGLEBOT}
DAY = 86_400
HOME = '203.0.113.1 "GET / HTTP/2.0" 200 "-" "CHROME"'
STYLE = '203.0.113.1 "GET /site.css HTTP/2.0" 200 "https://shop.example/" "CHROME"'
EARLIER = {"VISIT": (9, [HOME, STYLE]), "YESTERDAY": (DAY, HOME)}


def lines_of(sample, start):
    """(time, client, rest) for one sample, or for several that go together."""
    for text in sample if isinstance(sample, list) else [sample]:
        if text in EARLIER:
            seconds, earlier = EARLIER[text]
            yield from lines_of(earlier, start - seconds)
            continue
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


def test_the_docs_give_each_rules_action():
    rules = parse_rules(WITH_CRAWLERS, "/rules.yaml").thresholds
    assert actions_in("rules.md", "web") == {rule.name: rule.action for rule in rules}
    assert all(keys["catches"] and keys["fooled_by"] for keys in PACK["thresholds"].values())


@pytest.mark.parametrize("seed", range(3))
def test_honest_traffic_is_never_stopped_and_hardly_watched(tmp_path, seed):
    rng = random.Random(seed)
    requests = sorted(request for kind in benign.KINDS for request in kind(rng))
    found = offenders(tmp_path, "packs: [web]", [line(*each) for each in requests])
    assert [row for row in found if row["action"] != "watch"] == []
    clients = {client for _, client, _ in requests}
    assert len({row["client"] for row in found}) < len(clients) / 100


def test_no_number_of_planted_links_gets_a_visitor_or_a_crawler_blocked(tmp_path):
    targets = ["/.env", "/.git/config", "/wp-login.php", "/xmlrpc.php", "/?f=../../../etc/passwd"]
    targets += ["/a{}/.env", "/wp-content/{}.php", "/?id=sleep({})", "/login?password={}", "/?q={}"]
    previews = (benign.GOOGLEBOT, "Slackbot-LinkExpanding 1.0", "WhatsApp/2.24", "Mastodon/4.2")
    players = ("AppleCoreMedia/1.0.0.22H20", "stagefright/1.2 (Linux;Android 9)", "Lavf/61.7.100")
    visitors = [(agent, "-", False) for agent in (*benign.BROWSERS[:2], *previews, *players)]
    visitors += [(benign.OUTDATED, "https://prank.example/", False)]
    visitors += [(agent, "-", True) for agent in (benign.POPULAR, benign.OUTDATED, "-")]
    lines = []
    for number, (agent, referrer, has_visited) in enumerate(visitors):
        for place, target in enumerate(targets):
            client, status = f"198.18.{number}.{place}", 200 if target[1] in "?l" else 404
            if not has_visited and status == 200 and "../" not in target:
                continue
            visit = [benign.request(f"GET {p}", 200, "-", benign.POPULAR) for p in ("/", "/a.css")]
            lines += [line(0, client, each) for each in visit * has_visited]
            planted = (f"GET {target.format(n)}" for n in range(700))
            lines += [line(99, client, benign.request(p, status, referrer, agent)) for p in planted]
    actions = {row["action"] for row in offenders(tmp_path, "packs: [web]", lines)}
    assert actions - {"watch"} == {"challenge"}


@pytest.mark.parametrize("disguised", [False, True])
def test_the_packs_recall_does_not_fall(tmp_path, disguised):
    rng = random.Random(26)
    requests = [request for kind in (benign.customers, benign.wordpress) for request in kind(rng)]
    kinds = {}
    for attack in hostile.KINDS * 10:
        client, start = benign.address(rng), rng.randrange(benign.SPAN)
        agent = benign.POPULAR if disguised else rng.choice(hostile.AGENTS)
        kinds[client] = attack.__name__
        for time, text, status, referrer in attack(rng):
            requests.append((start + time, client, benign.request(text, status, referrer, agent)))
    found = offenders(tmp_path, "packs: [web]", [line(*each) for each in sorted(requests)])
    stopped = {row["client"] for row in found if row["action"] != "watch"}
    blocked = {row["client"] for row in found if row["action"] == "block"}
    assert {kinds[client] for client in kinds.keys() - stopped} == set()
    assert stopped <= kinds.keys()
    assert len(blocked) / len(kinds) >= (0.35 if disguised else 0.8)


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
    shop, again = AttackedShop(7, has_hosts=True), AttackedShop(7, has_hosts=True)
    lines = [shop.line(START + timedelta(seconds=n / 400)).decode() for n in range(8000)]
    assert again.line(START).decode() == lines[0]
    clients = {each.split()[1] for each in lines[:3000]}
    attackers = re.compile(r"203\.0\.113\.|100\.(6[4-9]|[7-9]\d|1[01]\d|12[0-7])\.")
    found = offenders(tmp_path, "packs: [web]", lines)
    caught = {row["client"] for row in found}
    assert caught >= set(filter(attackers.match, clients))
    assert all(map(attackers.match, caught))
    kinds = "probe exploit proxy login login-network card-testing form-spam scraping campaign"
    assert {row["rule"] for row in found} >= {f"web.{kind}" for kind in kinds.split()}
