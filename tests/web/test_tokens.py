"""The tokens that the console makes, the link that signs in, and sessions."""

import os
import socket
import stat
import threading
import time
from pathlib import Path

import pytest

from fraud_ip.cli.onboarding import demo
from fraud_ip.errors import UsageError
from fraud_ip.web.tokens import Tokens, printable
from tests.support.served import TOKEN, TOKENS, Visitor, served
from tests.support.shop import SHOPPER

LINK = "http://127.0.0.1:8080/?token=secret"


@pytest.fixture(autouse=True)
def state(tmp_path, monkeypatch, shop):
    shop.visit(SHOPPER)
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    return tmp_path / "state" / "fraud-ip"


@pytest.fixture
def open_folders(monkeypatch):
    """As if other users could enter pytest's own folder."""
    monkeypatch.setattr(Path, "parents", ())


def status(web, path="/api/status", **headers):
    with Visitor(web.url) as stranger:
        return stranger.get(path, headers=headers).status_code


def cookie_from(web, link):
    with Visitor(web.url) as browser:
        return browser.get(link).headers["set-cookie"].partition(";")[0]


def test_with_no_settings_everything_needs_a_private_token_that_lasts(shop, state, caplog):
    with served(shop.start()) as web:
        paths = ("/", "/api/status", "/blocklist", "/v1/decisions", "//v1/decisions/stream")
        assert [status(web, web.url + path) for path in paths] == [401, 401, 401, 403, 403]
        assert caplog.text.count("without the bouncers' token") == 1
        files = [state / "token", state / "bouncer-token"]
        own, bouncers = (file.read_text().strip() for file in files)
        assert [stat.S_IMODE(each.stat().st_mode) for each in (state, *files)] == [
            *(0o700, 0o600, 0o600)
        ]
    with served(shop.start()) as web:
        assert web.link == f"{web.url}/?token={own}"
        for key, expected in ((own, [200] * 5), (bouncers, [401, 401, 200, 200, 200])):
            found = [status(web, web.url + path, Authorization=f"Bearer {key}") for path in paths]
            assert found == expected
    with served(shop, TOKENS) as web:
        assert "token" not in web.link
        assert status(web, Authorization=f"Bearer {own}") == 401


def test_the_link_signs_in_and_leaves_the_token_nowhere(web):
    token = web.link.partition("=")[2]
    with Visitor(web.url) as browser:
        for given, code in (("wrong", 401), (token, 200)):
            page = browser.get("/blocked", params={"q": "x", "token": given}, follow_redirects=True)
            assert (page.status_code, page.url) == (code, f"{web.url}/blocked?q=x")
            assert given not in f"{page.text}{page.history[0].headers}"
    assert status(web, f"/api/status?token={token}") == 401


def test_signing_out_ends_that_session_alone_for_good(shop):
    with served(shop.start()) as web:
        ended, kept = cookie_from(web, web.link), cookie_from(web, web.link)
        assert status(web, Cookie=ended) == 200
        web.post("/sign-out", data={"key": web.form_key()}, headers={"Cookie": ended})
        assert [status(web, Cookie=cookie) for cookie in (ended, kept)] == [401, 200]
    with served(shop.start()) as web:
        assert [status(web, Cookie=cookie) for cookie in (ended, kept)] == [401, 200]
    with served(shop, TOKENS) as web:
        assert status(web, Cookie=kept) == 401


def test_a_session_runs_out_and_its_file_goes(web, state):
    cookie, (file,) = cookie_from(web, web.link), (state / "sessions").iterdir()
    os.utime(file, (0, time.time() - 12 * 3600 - 1))
    assert status(web, Cookie=cookie) == 401
    cookie_from(web, web.link)
    assert not file.exists()


def test_it_stays_locked_and_usable_if_nothing_can_be_kept(shop, state, caplog):
    state.parent.write_text("not a folder")
    with served(shop.start()) as web:
        assert status(web) == 401 and "cannot keep a token" in caplog.text
        cookie = cookie_from(web, web.link)
        assert status(web, Cookie=cookie) == 200
        web.post("/sign-out", data={"key": web.form_key()}, headers={"Cookie": cookie})
        assert status(web, Cookie=cookie) == 401


@pytest.mark.parametrize(
    ("text", "mode", "cause"), [("\n", 0o600, "holds no token"), (TOKEN, 0o644, "other users")]
)
def test_a_bad_file_is_refused(shop, state, open_folders, text, mode, cause):
    Tokens.of(shop.settings())
    (state / "token").write_text(text), (state / "token").chmod(mode)
    with pytest.raises(UsageError, match=cause):
        Tokens.of(shop.settings())


def test_the_link_is_printed_only_where_others_cannot_read_it(tmp_path, state, request):
    journal, other_end = socket.socketpair()
    with journal, other_end, (tmp_path / "log").open("w") as file:
        assert "secret" not in (said := printable(LINK, journal)) and str(state / "token") in said
        os.fchmod(file.fileno(), 0o644)
        assert printable(LINK, file) == LINK  # in a closed folder
        request.getfixturevalue("open_folders")
        assert "secret" not in printable(LINK, file)
        os.fchmod(file.fileno(), 0o600)
        assert printable(LINK, file) == LINK


def test_the_demo_keeps_the_token_off_the_browsers_command_line(tmp_path, monkeypatch):
    stop, opened = threading.Event(), []

    def browser(uri):
        page = Path(uri.removeprefix("file://"))
        opened.extend(("secret" in uri, LINK in page.read_text(), page.stat().st_mode & 0o777))
        stop.set()

    monkeypatch.chdir(tmp_path), monkeypatch.setattr("webbrowser.open", browser)
    demo._open_browser(LINK, stop)
    assert opened == [False, True, 0o600] and not list(tmp_path.glob("*.html"))
