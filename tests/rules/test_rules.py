import re
import textwrap
from dataclasses import replace

import pytest

from fraud_ip.errors import UsageError
from fraud_ip.lists.spec import PRIVATE, ListSpec, Selection
from fraud_ip.rules.file import RulesFile, local_list_files
from fraud_ip.rules.filters import Number, Text, all_of
from fraud_ip.rules.language.parsing import parse_rules
from fraud_ip.rules.threshold import Repeat, Threshold
from fraud_ip.settings import load_settings, redact
from tests.support.product import ROOT

RULES = """
block:
  feed: {url: "https://lists.example/feed.txt", refresh: 2h, max_shrink: 80%}
  scored: {path: sub/scored.csv, column: 2, min_score: 0.5}
  ours: {entries: [1:2:3:4:5:6:7:8, bad.example]}
allow:
  private: {builtin: private}
thresholds:
  login: {count: 20, within: 5m, status: [401, 403], method: post, path: /login, expires: 4h}
  flood: {count: 1000, within: 10}
"""


@pytest.fixture
def rules(tmp_path):
    path = tmp_path / "rules.yaml"
    path.write_text(RULES)
    return path


def settings_for(rules, block=(), allow=()):
    return load_settings(None, {"rules.file": str(rules)}, block, allow)


def test_every_key_is_read():
    parsed = parse_rules(RULES, "/etc/fraud/rules.yaml")
    assert parsed.lists == (
        ListSpec("feed", "block", "https://lists.example/feed.txt", refresh=7200, max_shrink=0.8),
        ListSpec("scored", "block", "/etc/fraud/sub/scored.csv", (), Selection("2", None, 0.5)),
        ListSpec("ours", "block", entries=("1:2:3:4:5:6:7:8", "bad.example")),
        ListSpec("private", "allow", entries=PRIVATE),
    )
    filters = (
        Number("status", frozenset({(401, 401), (403, 403)})),
        Text("method", frozenset({"POST"})),
        Text("path", frozenset({"/login"})),
    )
    assert parsed.thresholds == (
        Threshold("login", 20, 300, 14400, 60, all_of(filters)),
        Threshold("flood", 1000, 10, 3600, 60),
    )


@pytest.mark.parametrize(
    ("path", "location"),
    [
        ("a.txt", "hdfs://nn:8020/conf/a.txt"),
        ("../lists/a.txt", "hdfs://nn:8020/lists/a.txt"),
        ("file:/etc/a.txt", "file:/etc/a.txt"),
    ],
)
def test_paths_in_rules_on_hdfs_start_there(path, location):
    parsed = parse_rules(f"block: {{a: {{path: '{path}'}}}}", "hdfs://nn:8020/conf/rules.yaml")
    assert parsed.lists[0].location == location


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("block:\n", "names no list"),
        ("blocks:\n  a: {path: x}", "line 1: unknown key 'blocks'; did you mean block?"),
        ("block:\n  a: {path: x, minscore: 1}", "line 2: block.a: unknown key 'minscore'; did you mean min_score?"),
        ("block:\n  a: {path: x}\n  a: {path: y}", "line 3: block: 'a' is given twice"),
        ("block: {a: {path: x}}\nallow: {a: {path: y}}", "a block list has this name too"),
        ("block:\n\ta: {path: x}", "use spaces, not tabs"),
        ("```yaml\nblock:", "remove the Markdown fence"),
        ("block: {a: {entries: [*.bad.example]}}", "starts with * in quotes"),
        ("block: [a.txt]", "expected `key: value` pairs"),
        ("block: {a: {path: x, url: 'http://y'}}", "exactly one of"),
        ("block: {a: {path: 'https://y'}}", "write `url:`"),
        ("block: {a: {url: 'ftp://y'}}", "expected http"),
        ("block: {a: {path: \u201cx\u201d}}", "typographic quotes"),
        ("block: {a: {path: }}", "block.a.path: has no value"),
        ("block: {a: {entries: []}}", "has no entries"),
        ("block: {a: {entries: [x.example], refresh: 1h}}", "does not apply"),
        ("block: {a: {builtin: public}}", "expected private"),
        ("block: {a: {path: x, refresh: soon}}", "expected a duration"),
        ("block: {a: {path: x, min_score: high}}", "expected a number"),
        ("block: {a: {path: x, end_column: 2}}", "needs `column` too"),
        ("block: {a: {path: x, where: ban}}", "block.a.where: expected `key: value` pairs"),
        ("block: {a: {path: x, max_shrink: 0.5}}", "expected a percentage"),
        ("block: {a: {url: 'http://y/${env:NOT_SET_ANYWHERE}'}}", "variable NOT_SET_ANYWHERE"),
        ("thresholds: {t: {count: 5}}", "needs within"),
        ("thresholds: {t: {count: 0, within: 1m}}", "above zero"),
        ("thresholds: {t: {count: 1, within: 1m, status: 4x}}", "HTTP status"),
        ("thresholds: {t: {count: 1, within: 1m, path: login}}", "starts with /"),
        ("thresholds: {t: {count: 1, within: 1m, path: '/a?b'}}", "without its query"),
        ("thresholds:\n  t:\n    count: 1\n    user_agent: {regex: '(?=a)'}", "line 4: thresholds.t.user_agent.regex: invalid perl operator"),
        ("thresholds: {t: {count: 1, path: {regex: '(a)\\1'}}}", "no back-references"),
        ("thresholds: {t: {count: 1, path: {regex: '((a{999}){999}){999}'}}}", "repetition"),
        ("thresholds: {t: {count: 1, path: {regexp: a}}}", "did you mean regex?"),
        ("thresholds: {t: {count: 1, useragent: a}}", "did you mean user_agent?"),
        ("thresholds: {t: {count: 1, not: {}}}", "names no field"),
        ("thresholds: {t: {count: 1, not: &a {not: *a}}}", "nest deeper than the limit of 16"),
        ("thresholds: {t: {count: 1, not: {count: 1}}}", "unknown key 'count'"),
        ("thresholds: {t: {count: 1, country: UK}}", "ISO code"),
        ("thresholds: {t: {count: 1, host: 'https://a.example'}}", "no scheme"),
        ("thresholds: {t: {count: 1, status: 499-400}}", "HTTP status"),
        ("thresholds:\n  t:\n    count: 1\n    not: {list: google}", "line 4: thresholds.t.not.list: no list is named 'google'"),
        ("thresholds: {t: {count: 1, per: ip}}", "'ip' is not a field"),
        ("thresholds: {t: {count: 1, per: 'host, path'}}", "write several as [a, b]"),
        ("thresholds: {t: {count: 9, within: 1m, distinct: client}}", "each group has just one client"),
        ("thresholds: {t: {count: 1, action: ban}}", "expected block or challenge or watch"),
        ("thresholds: {t: {count: 1, repeat: 0.5}}", "a factor of 1 or more"),
        ("thresholds: {t: {count: 1, repeat: {max: 1d}}}", "needs a factor"),
        ("thresholds: {t: {count: 1, within: 1m, share: {status: 401}}}", "at_least or at_most"),
        ("thresholds: {t: {count: 1, within: 1m, share: {at_least: 5%}}}", "needs a filter"),
        ("thresholds: {t: {count: 1, within: 1m, share: {status: 401, at_least: 0.8}}}", "expected a percentage"),
        ("thresholds: {t: {count: 1, within: 1m, share: {status: 401, at_least: 9%, at_most: 8%}}}", "never fire"),
        ("thresholds: {t: {count: 1, within: 1m, share: {status: 401, at_least: 9%, spare_others: true}}}", "group of clients"),
        ("thresholds: {t: {count: 1, path: $login}}", "add `paths: {login:"),
        ("packs: [shop]", "expected web"),
        ("packs: [web]\npaths: {logon: /a}", "line 2: paths.logon: no rule uses these paths; did you mean login?"),
        ("packs: [web]\npaths: {login: a}", "line 2: paths.login: expected a path"),
        ("packs: [web]\nthresholds: {web.logon: {count: 5}}", "did you mean web.login?"),
        ("packs: [web]\nthresholds: {web.login: {count: x}}", "line 2: thresholds.web.login.count"),
        ("packs: [web]\nthresholds: {web.fake-googlebot: {action: block}}", "no list is named 'googlebot'"),
        ("thresholds: {web.login: {count: 5}}", "add `packs: [web]`"),
        ("block: {a: {feed: spamhaus}}", "did you mean spamhaus-drop?"),
        ("block: {a: {feed: googlebot}}", "belongs under `allow:` or `tag:`"),
        ("block: {a: {feed: spamhaus-drop, refresh: 5m}}", "at most once in 1h"),
        ("block: {a: {feed: tor, path: x}}", "exactly one of"),
        ("tag: {a: {path: x}}\nallow: {a: {path: y}}", "list has this name too"),
    ],
)  # fmt: skip
def test_a_mistake_is_refused_with_its_place(content, message):
    with pytest.raises(UsageError, match=f"^/rules.yaml.*{re.escape(message)}"):
        parse_rules(content, "/rules.yaml")


def test_a_list_is_chosen_by_its_ends_and_its_fields():
    keys = "column: 1, end_column: 2, where: {action: [ban, captcha], to_ids: no}"
    (spec,) = parse_rules(f"block: {{a: {{path: x, {keys}}}}}", "/rules.yaml").lists
    where = (("action", ("ban", "captcha")), ("to_ids", ("no",)))
    assert spec.selection == Selection("1", end_column="2", where=where)


def test_no_break_spaces_from_a_web_page_are_spaces():
    assert parse_rules(RULES.replace(" ", "\xa0"), "/r.yaml") == parse_rules(RULES, "/r.yaml")
    rule = 'thresholds: {tool: {user_agent: "Bad Tool*", count: 1}}'
    assert parse_rules(rule.replace(" ", "\xa0"), "/r.yaml") == parse_rules(rule, "/r.yaml")


def test_a_secret_in_a_url_is_never_shown(monkeypatch):
    monkeypatch.setenv("FEED_KEY", "k3y-0f-the-feed")
    url = "https://me:pw@lists.example/${env:FEED_KEY}/a.txt?token=t0k3n"
    (spec,) = parse_rules(f"block: {{a: {{url: '{url}'}}}}", "/rules.yaml").lists
    assert "k3y-0f-the-feed" in spec.location
    assert spec.source == "https://lists.example/********/a.txt"
    assert "lists.example" not in repr(spec)
    assert redact("k3y-0f-the-feed") == "********"


def test_the_examples_in_the_default_rules_are_valid():
    location = load_settings(ROOT / "conf/streaming.properties").rules_file
    with open(location) as stream:  # noqa: PTH123
        content = re.sub(r"(?m)^( *)# (?= *\w+:( \{|$))", r"\1", stream.read())
    parsed = parse_rules(content, location)
    assert (len(parsed.lists), len(parsed.thresholds)) == (8, 1)
    assert len(parsed.lists[0].entries) == 16


def test_a_bad_edit_keeps_the_last_good_rules_and_warns_once(rules, caplog):
    file = RulesFile(settings_for(rules))
    good = file.current()
    assert file.current() is good
    rules.write_text("thresholds: {flood: {count: many, within: 1m}}")
    assert file.current() is file.current() is good
    assert caplog.text.count("keeping the last good rules") == 1
    rules.unlink()
    assert file.current() is good
    assert "cannot read" in file.warning
    rules.write_text("thresholds: {flood: {count: 5, within: 1m}}")
    assert file.current().thresholds == (Threshold("flood", 5, 60),)
    assert file.warning is None


def test_list_options_replace_the_lists_but_not_the_thresholds(rules):
    current = RulesFile(settings_for(rules, ["/a/x.txt.gz", "/b/x.csv"], ["/ok.txt"])).current()
    assert [(s.name, s.action) for s in current.lists] == [
        ("x", "block"),
        ("x-2", "block"),
        ("ok", "allow"),
    ]
    assert len(current.thresholds) == 2


def test_allow_alone_keeps_the_block_lists(rules):
    current = RulesFile(settings_for(rules, allow=["/ok.txt"])).current()
    assert [spec.name for spec in current.lists] == ["feed", "scored", "ours", "ok"]


def test_only_local_files_are_listed_for_shipping(rules):
    assert local_list_files(settings_for(rules)) == [rules.parent / "sub" / "scored.csv"]


def test_a_list_that_a_threshold_names_outlasts_the_list_options_as_a_tag(rules):
    rules.write_text(f"{RULES}  again: {{count: 1, list: [ours, private]}}\n")
    current = RulesFile(settings_for(rules, ["/a/ours.txt"])).current()
    assert [(spec.name, spec.action) for spec in current.lists] == [
        ("ours", "tag"),
        ("private", "tag"),
        ("ours-2", "block"),
    ]


def test_a_rule_that_would_block_everybody_for_lack_of_a_geo_database_is_refused(rules, caplog):
    rules.write_text("thresholds: {abroad: {count: 1, not: {country: DE}}}")
    with pytest.raises(UsageError, match=r"abroad uses country, but geo\.databases is not set"):
        RulesFile(settings_for(rules))
    rules.write_text("thresholds: {hosting: {count: 9, within: 1m, per: asn}}")
    assert len(RulesFile(settings_for(rules)).current().thresholds) == 1
    assert "hosting uses asn" in caplog.text


def test_a_feed_brings_its_url_form_and_refresh_and_a_mirror_may_replace_them():
    content = (
        "block: {a: {feed: IPsum}, b: {feed: ipsum, url: 'http://m/', refresh: 1s, min_score: 5}}"
    )
    named, mirrored = parse_rules(content, "/rules.yaml").lists
    assert named.location.endswith("/ipsum.txt")
    assert (named.refresh, named.selection.min_score) == (12 * 3600, 3)
    assert (mirrored.location, mirrored.refresh, mirrored.selection.min_score) == (
        "http://m/",
        1,
        5,
    )


def test_a_pack_names_no_list_and_its_rules_can_be_changed_or_dropped():
    def parsed(more=""):
        rules = parse_rules(f"packs: [web]\n{more}", "/rules.yaml")
        return rules.lists, {rule.name: rule for rule in rules.thresholds}

    lists, plain = parsed()
    assert lists == () and "web.fake-googlebot" not in plain
    changes = "web.login: {count: 40, repeat: {factor: 3, max: 1d}}, web.probe: {enabled: false}"
    _, changed = parsed(f"thresholds: {{{changes}}}\nallow: {{google: {{feed: googlebot}}}}")
    assert changed["web.login"] == replace(plain["web.login"], count=40, repeat=Repeat(3, 86400))
    assert changed.keys() ^ plain.keys() == {"web.probe", "web.fake-googlebot"}
    assert changed["web.fake-googlebot"].lists == {"google"}


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("a:\n status: [404, 403\n count: 1", r"line 3: .* \[ is not closed"),
        ("a: {count: 1\nb: {count: 1}", "line 2: .* { is not closed"),
        ("a:\n status: [404,\n  403 : : 5]", "line 4: "),
        ('a:\n path: "/x\n count: 1', "line 3: .* quote is not closed"),
        ("a:\n path: '/x\n count: 1\n reason: 'y'", "line 3: .* quote is not closed"),
        ("a:\n status: 404\n count 1\n path: /", "line 4: .* lacks its colon"),
        ("a:\n status:404\n\n count: 1", "line 3: .* lacks its colon"),
        ("a\n count: 1", "line 2: .* lacks its colon"),
        ("a:\n status: 404\n  count: 1", "line 4: "),
        ("a:\n status: 404", "line 2: thresholds.a: needs count"),
        ("web.probe:\n count: 5", "^rules.yaml, line 2: thresholds.web.probe: needs within"),
    ],
)
def test_an_error_names_the_line_to_mend(text, said):
    with pytest.raises(UsageError, match=said):
        parse_rules(f"thresholds:\n{textwrap.indent(text, ' ')}\npacks: [web]\n", "rules.yaml")
