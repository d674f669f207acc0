import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.scans import tool
from tests.support.served import served

OFFLINE = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
expect.set_options(timeout=60_000)


@pytest.fixture(scope="module", autouse=True)
def _own_state(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))
        yield


@pytest.fixture
def web(shop):
    with served(shop.start()) as visitor:
        yield visitor


@pytest.fixture
def page():
    """Whatever the policy refuses, and any script's error, fails the test."""
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=tool("chromium"), args=["--disable-gpu", OFFLINE]
        )
        page, errors = browser.new_page(), []
        page.on("pageerror", errors.append)
        page.on("console", lambda said: "Policy" in said.text and errors.append(said.text))
        yield page
        browser.close()
    assert not errors
