"""A slip in a name must not make a rule that counts every request, or none."""

import pytest

from fraud_ip.errors import UsageError
from fraud_ip.rules.drafts import read_draft
from fraud_ip.rules.language.parsing import parse_rules
from fraud_ip.rules.packs import load_pack
from fraud_ip.settings import load_settings

NUMBERS = "count: 10, within: 5m"


def rules(name, keys=NUMBERS, packs="web"):
    return parse_rules(f"packs: [{packs}]\nthresholds:\n  {name}: {{{keys}}}", "/rules.yaml")


@pytest.mark.parametrize(
    "name",
    [
        *("web.logn", "web.Login", "WEB.LOGIN", "web..login", "web .login", "web\uff0elogin"),
        *("web-login", "web_logn", "web/login", "weblogin", "wbe.login", "webs.login"),
        *("pack.web.login", "login", "Login"),
    ],
)
@pytest.mark.parametrize("keys", [NUMBERS, "count: 1", "enabled: false"])
def test_a_misspelt_rule_of_a_pack_is_refused_with_the_right_name(name, keys):
    with pytest.raises(UsageError, match=r"line 3: .*did you mean web\.login\? Give"):
        rules(name, keys)


def test_no_rule_of_the_pack_can_lose_a_letter_unnoticed():
    for name in load_pack("web").thresholds:
        for at in (0, 3, 5):
            with pytest.raises(UsageError, match="did you mean"):
                rules(name[:at] + name[at + 1 :])


def test_the_prefix_is_the_packs_even_for_a_rule_with_filters():
    with pytest.raises(UsageError, match=r"start with `web\.`; give a rule of your own another"):
        rules("web.zzz", f"{NUMBERS}, path: /cart")


@pytest.mark.parametrize(
    ("name", "remedy"), [("web.login", "rule; add"), ("web.logn", r"web\.login\? Then add")]
)
def test_a_pack_that_is_not_turned_on_is_named(name, remedy):
    with pytest.raises(UsageError, match=rf"{remedy} `packs: \[web\]`"):
        rules(name, packs="")


@pytest.mark.parametrize(
    ("name", "keys", "packs"),
    [
        *(
            (name, NUMBERS, "web")
            for name in ("flood", "web", "web-flood", "shop.login", "webhook", "scraping")
        ),
        *((name, f"{NUMBERS}, status: 401", "web") for name in ("login", "web-login")),
        ("login", NUMBERS, ""),
        ("dav", f"{NUMBERS}, method: [PROPFIND, PORT, 'P*']", ""),
    ],
)
def test_a_rule_of_your_own_keeps_its_name(name, keys, packs):
    assert rules(name, keys, packs).thresholds[-1].name == name


def test_a_draft_is_checked_too():
    in_force = parse_rules("packs: [web]", "/rules.yaml")
    with pytest.raises(UsageError, match=r"the draft, line 1: .*did you mean web\.login\?"):
        read_draft(load_settings(None, {}), in_force, [], None, f"web.logn: {{{NUMBERS}}}")


@pytest.mark.parametrize(
    ("slip", "remedy"),
    [
        ("not: {method: GTE}", "did you mean GET"),
        ("method: [psot]", "did you mean POST"),
        ("not: {target: $login}", "only under `path`"),
    ],
)
def test_a_value_that_no_request_has_is_refused(slip, remedy):
    with pytest.raises(UsageError, match=remedy):
        rules("own", f"{NUMBERS}, {slip}")
