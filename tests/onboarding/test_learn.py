"""`init` and `learn` on made-up sites, whose logs also hold attackers."""

import random

import pyarrow as pa
import pytest
import yaml

from fraud_ip.onboarding.forms import FoundForm, find_forms, writing
from fraud_ip.onboarding.forms.attempts import Route
from fraud_ip.onboarding.forms.outcomes import Failure
from fraud_ip.parsing.parser import LogParser
from fraud_ip.rules.language.parsing import parse_rules
from tests.rules import benign
from tests.rules.judged import line, offenders
from tests.support.product import run

GUESSER = "203.0.113.1"
WORK = [("POST /index.php?do=save", 200), ("POST /notes", 302), ("GET /notes", 200)]
#: The form's page, what a wrong and a right password lead to, and the form's route.
SITES = {
    "refusal": ("/", [("POST /api/v3/auth/password", 401)], [("POST /api/v3/auth/password", 200)]),
    "form again": ("/вход", [("POST /%D0%B2%D1%85%D0%BE%D0%B4", 200)], [("POST /%D0%B2%D1%85%D0%BE%D0%B4", 302)]),
    "redirects": ("/door", [("POST /knock", 302), ("GET /door?no", 200)], [("POST /knock", 302)]),
    "error page": ("/door", [("POST /signin", 303), ("GET /oops", 200)], [("POST /signin", 303)]),
    "always 200": ("/", [("POST /ajax/login", 200)], [("POST /ajax/login", 200)]),
    "one script": ("/index.php", [("POST /index.php?do=in&t=1", 200)], [("POST /index.php?t=2&do=in", 302)]),
    "no query": ("/index.php", [("POST /index.php", 200)], [("POST /index.php", 302)]),
    "an id": ("/", [("POST /t/{}/xq", 422)], [("POST /t/{}/xq", 201)]),
}  # fmt: skip


def log_of(page, wrong, right, stuffers=300):
    rng, lines = random.Random(1), []

    def play(client, time, steps, pause):
        for requests in steps:
            time += pause
            for text, status in requests:
                text = text.format(rng.randrange(99))
                lines.append((time, client, benign.request(text, status, "-", benign.POPULAR)))

    form, inside = [(f"GET {page}", 200)], [*right, ("GET /inside", 200)]
    for n in range(30):
        tries = [wrong] * rng.choice([0, 0, 1, 3])
        play(f"198.18.{n}.1", rng.randrange(7000), [form, *tries, inside, *[WORK] * 50], 10)
    for n in range(stuffers):
        play(f"198.19.{n % 250}.{n // 250}", 20 * n, [[("GET /", 200)], form, wrong, wrong], 7)
    play(GUESSER, 0, [form, *[wrong] * 400], 3)
    return [line(*each) for each in sorted(lines, key=lambda each: each[0])]


def said(*words, status=0):
    done = run(*words, expect=status)
    return done.stdout + done.stderr


def forms_in(lines):
    return find_forms(pa.table(LogParser().read(pa.array(lines))))


@pytest.mark.parametrize("site", SITES.values(), ids=SITES)
def test_the_login_is_found_and_then_only_the_guesser_is_blocked(tmp_path, site):
    (form,) = forms = forms_in(lines := log_of(*site))
    assert form.kind == "login"
    rules = writing.with_forms("packs: [web]", forms)
    found = [row for row in offenders(tmp_path, rules, lines) if row["action"] != "watch"]
    assert {row["client"] for row in found} == {GUESSER}
    assert "web.login-slow" in {row["rule"] for row in found}


def test_attackers_alone_teach_nothing():
    lines = log_of("/login", [("POST /login", 200)], [("POST /login", 302)])
    assert [f.fails for f in forms_in([e for e in lines if not e.startswith("198.18.")])] in (
        [],
        [None],
    )


def test_a_search_that_now_and_then_redirects_is_no_login():
    lines = log_of("/", [("POST /find", 302)], [("POST /find", 200)], stuffers=0)
    lines += [
        e.replace("198.18.", "198.20.")
        for e in log_of("/", [("POST /find", 200)], [("POST /find", 302)], 0)
    ]
    assert forms_in(lines) == []


@pytest.mark.parametrize(
    ("target", "kind"),
    [
        ("/?wc-ajax=checkout", "payment"),
        ("/kasse/zahlen", "payment"),
        ("/users/sign_up", "signup"),
        ("/artikel/{}/kommentar", "comment"),
        ("/w/index.php?title=Special:UserLogin", "login"),
        ("/?wc-ajax=update_order_review", None),
        ("/oauth/token", None),
        ("/a*b/login", None),
    ],
)
def test_a_name_gives_the_kind(target, kind):
    forms = forms_in(log_of("/", [(f"POST {target}", 422)], [(f"POST {target}", 302)], 0))
    assert [form.kind for form in forms] == ([kind] if kind else [])


def test_a_payment_that_always_gets_200_fails_by_its_size():
    lines = [line(0, f"198.18.{n}.1", benign.request("GET /", 200, "-", "x")) for n in range(20)]
    for n in range(20):
        for time, size in enumerate([7400] * (n % 3) + [5200], 1):
            lines.append(
                line(30 * time, f"198.18.{n}.1", f'"POST /pay HTTP/1.1" 200 {size} "-" "x"')
            )
    assert [form.fails for form in forms_in(lines)] == [Failure((200,), sizes=(7030, 7770))]


NEW = [
    FoundForm(kind, Route(f"/new-{kind}"), Failure((200,)), 9, 3, True, False)
    for kind in ("login", "payment")
]


@pytest.mark.parametrize(
    "forms",
    [
        "",
        "forms:\n",
        "forms: {login: {path: /mine}}\n",
        "forms:\n  login: {path: /mine}  # kept\n",
        "forms:\n    login:\n    # kept\n    - path: /mine\n    comment: {path: /c}\n",
        "forms:\n  login:\n    path: /mine\n    fails:\n      status: 200\n  payment:\n",
        "forms:\r\n  login:\r\n    - {path: /mine}\r\n",
    ],
)
def test_forms_are_added_to_a_file_in_any_style_and_the_rest_stays(forms):
    before = f"# top\npacks: [web]\n{forms}# next\nthresholds: {{web.login: {{count: 9}}}}"
    after = writing.with_forms(before, NEW)
    parse_rules(after, "/rules.yaml")
    written = yaml.safe_load(after)["forms"]
    assert {form["path"] for form in written["login"]} == {
        "/new-login",
        *["/mine"] * ("/mine" in forms),
    }
    assert written["payment"] == [{"path": "/new-payment", "fails": {"status": [200]}}]
    assert all(after.count(text) == before.count(text) for text in ("# top", "# kept", "# next"))
    assert writing.unnamed(after, NEW) == []


def test_init_writes_the_forms_and_learn_adds_those_of_the_stored_requests(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    payments = log_of("/", [("POST /pay", 402)], [("POST /pay", 200)], 0)
    for name, lines in (("a.log", log_of(*SITES["redirects"], 0)), ("b.log", payments)):
        (tmp_path / name).write_text("".join(f"{each}\n" for each in lines))
    rules = tmp_path / "rules.yaml"

    assert (
        "login: POST /knock, fails with any answer that leads to no page but /door or /knock"
        in said("init", "a.log")
    )
    assert "has no requests" in said("learn", status=2)
    said("scan", "b.log")
    before = rules.read_text()
    assert "- {path: /pay, fails:" in said("learn", "--dry-run")
    assert rules.read_text() == before
    assert "Added 1 to" in said("learn")
    assert list(yaml.safe_load(rules.read_text())["forms"]) == ["payment", "login"]
    assert "the file has it" in said("learn", "a.log")
