"""The site's own forms, and named filters."""

import re

import pytest

from fraud_ip.errors import UsageError
from fraud_ip.rules.language.parsing import parse_rules
from tests.rules import benign
from tests.rules.judged import line, offenders

GUESSER, OFFICE = "203.0.113.1", "198.51.100.1"
#: Each form, and the requests that a wrong and a right password lead to.
SITES = {
    "status": (
        "{path: /sisään, fails: {status: 409}}",
        [("POST /sis%C3%A4%C3%A4n", 409)],
        [("POST /sis%C3%A4%C3%A4n", 200)],
    ),
    "form again": (
        "{path: /index.php, parameters: do=enter, fails: {status: 200}}",
        [("POST /index.php?x=1&DO=enter", 200), ("POST /index.php?do=ping", 200)],
        [("POST /index.php?do=enter", 303), *[("POST /index.php?do=save", 200)] * 20],
    ),
    "redirect": (
        "{path: /check, fails: {status: 3xx, stays_on: /door}}",
        [("POST /check", 302), ("GET /door?error", 200), ("GET /site.css", 200)],
        [("POST /check", 302), ("GET /inside", 200)],
    ),
    "the pack's path": (
        "{path: /login, fails: {status: 200}}",
        [("POST /login", 200)],
        [("POST /login", 401)],
    ),
}


def lines_of(client, steps, times, pause, start=0):
    return [
        line(start + n * pause, client, benign.request(text, status, "-", benign.POPULAR))
        for n in range(times)
        for text, status in steps
    ]


def found(folder, rules, lines):
    return {(row["rule"], row["client"]) for row in offenders(folder, rules, lines)}


@pytest.mark.parametrize(("form", "wrong", "right"), SITES.values(), ids=SITES)
def test_one_definition_of_a_failure_serves_every_rule(tmp_path, form, wrong, right):
    rules = f"""
        packs: [web]
        forms: {{login: {form}}}
        thresholds: {{mine: {{failed: login, count: 50, within: 1h}}}}
    """
    lines = lines_of(GUESSER, wrong, 300, 2) + lines_of(OFFICE, right, 60, 10)
    caught = found(tmp_path, rules, lines)
    names = {"mine", "web.login-slow", "web.login-volume", "web.login-hint"}
    assert {rule for rule, client in caught if client == GUESSER} >= names
    assert {rule for rule, client in caught if client == OFFICE and "login" in rule} == set()
    assert ("mine", OFFICE) not in caught


def test_a_form_with_no_word_on_failures_has_the_packs_and_the_packs_forms_stay(tmp_path):
    lines = lines_of(GUESSER, [("POST /door", 401)], 20, 2)
    lines += lines_of(OFFICE, [("POST /login", 401)], 20, 2)
    rules = "packs: [web]\nforms: {login: {path: /door}}"
    assert found(tmp_path, rules, lines) == {("web.login", GUESSER), ("web.login", OFFICE)}


def test_a_path_and_a_share_on_a_packs_rule_replace_its_own(tmp_path):
    lines = lines_of(GUESSER, [("PUT /door", 401)], 20, 2)
    lines += lines_of(OFFICE, [("POST /login", 401), ("POST /pay", 200)], 12, 2)
    rules = """
        packs: [web]
        thresholds:
          web.login: {path: /door, method: PUT, count: 10}
          web.card-testing: {share: {status: 200, at_least: 90%}}
    """
    assert found(tmp_path, rules, lines) == {("web.login", GUESSER), ("web.card-testing", OFFICE)}


def test_a_named_filter_can_be_reused_extended_and_replaced(tmp_path):
    rules = """
        packs: [web]
        filters:
          web.secret: {any: [web.secret, {path: /keys.pem}]}
          web.backup: {path: /nothing}
          lost: {status: 404, not: web.asset}
        thresholds: {mine: {all: lost, count: 1}}
    """
    lines = [
        line(0, f"203.0.113.{n}", benign.request(f"GET {path}", 404, "-", "curl/8"))
        for n, path in enumerate(["/.env", "/keys.pem", "/www.zip", "/a.png"])
    ]
    caught = {(rule, client[-1]) for rule, client in found(tmp_path, rules, lines)}
    assert caught == {("web.probe", "0"), ("web.probe", "1"), *(("mine", n) for n in "012")}


DOUBLING = ", ".join(
    f"f{n}: {{any: [{', '.join(f'{{status: {200 + k}, all: f{n + 1}}}' for k in range(90))}]}}"
    for n in range(4)
)
SEVEN = ", ".join(f"{{seen: {{status: 200, before: {n}h}}}}" for n in range(1, 8))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("filters: {web.secrets: {path: /a}}", "did you mean web.secret?"),
        ("thresholds: {t: {count: 1, not: web.assets}}", "did you mean web.asset?"),
        ("filters: {a: {all: b}, b: {not: a}}", "circle: a > b > a"),
        ("filters: {a: {list: none}}", "no list is named 'none'"),
        ("filters: {a: {seen: {status: 200}}}", "needs `before` or `after`"),
        ("filters: {a: {seen: {before: 1h, until: 2h}}}", "needs a longer `before`"),
        ("filters: {a: {seen: {after: 2h}}}", "1h after it, at most"),
        ("filters: {a: {seen: {before: 1h, other: client}}}", "the same and another"),
        ("filters: {a: {seen: {before: 1h, all: web.visitor}}}", "cannot hold another `seen`"),
        (f"thresholds: {{t: {{count: 1, any: [{SEVEN}]}}}}", "has 7 different `seen` filters"),
        (f"filters: {{{DOUBLING}, f4: {{path: /a}}}}", "limit of 50,000,000 characters"),
        ("forms: {logins: {path: /a}}", "did you mean login?"),
        ("forms: {login: {fails: {status: 200}}}", "names no form"),
        ("forms: {login: {path: /a, fails: {}}}", "names no field"),
        ("forms: {login: {path: '/?do=login'}}", "put that under `query`"),
        ("forms: {login: {path: /a, not: {form: signup}}}", "cannot name a form"),
    ],
    ids=lambda text: text[:40],
)
def test_a_mistake_is_refused_with_its_place(text, message):
    with pytest.raises(UsageError, match=f"^/rules.yaml, line 2: .*{re.escape(message)}"):
        parse_rules(f"packs: [web]\n{text}", "/rules.yaml")


@pytest.mark.parametrize("keys", ["all: web.script", "form: login"])
def test_what_only_the_pack_has_asks_for_the_pack(keys):
    with pytest.raises(UsageError, match=re.escape("`packs: [web]`")):
        parse_rules(f"thresholds: {{t: {{count: 1, {keys}}}}}", "/rules.yaml")
