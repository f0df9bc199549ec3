"""Real Chromium against one demo server, which all the tests in this folder share."""

import shutil
from types import SimpleNamespace

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.server import POSTGRES, Installation, agent_client

LAPTOP = {"width": 1366, "height": 850}
PHONE = {"width": 390, "height": 800}
# The limit only ends a hung test.
PATIENCE_MS = 90_000


@pytest.fixture(scope="package")
def chromium():
    if POSTGRES or not shutil.which("chromium"):
        pytest.skip("Browser tests run on SQLite, and need chromium on the PATH.")
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        yield browser
        browser.close()


@pytest.fixture(scope="package")
def demo(chromium, tmp_path_factory):
    """Has `url`, `users`, `installation` and `trader`, an API client on the account `paper`."""
    with Installation(tmp_path_factory.mktemp("demo")) as installation:
        _, ready = installation.start_demo()
        with agent_client(ready["url"], ready["agents"]["trader"]) as trader:
            yield SimpleNamespace(**ready, installation=installation, trader=trader, sessions={})


@pytest.fixture
def new_page(chromium):
    """Opens a browser of its own. A script error or a request to another host fails the test."""
    contexts, faults = [], []

    def open_one(url, **options):
        context = chromium.new_context(base_url=url, **{"viewport": LAPTOP, **options})
        context.set_default_timeout(PATIENCE_MS)
        contexts.append(context)
        page = context.new_page()
        page.on("pageerror", faults.append)
        page.on("request", lambda sent: sent.url.startswith(url) or faults.append(sent.url))
        page.on("console", lambda said: "Security Policy" in said.text and faults.append(said.text))
        return page

    yield open_one
    for context in contexts:
        context.close()
    assert faults == []


@pytest.fixture
def browse_as(demo, new_page):
    """A page on the demo, logged in as admin, risk, reviewer or auditor."""

    def log_in(name, **options):
        page = new_page(demo.url, storage_state=demo.sessions.get(name), **options)
        page.goto("/admin/")
        if name not in demo.sessions:
            page.get_by_label("Username").fill(name)
            page.get_by_label("Password").fill(demo.users[name])
            page.get_by_role("button", name="Log in").click()
            page.get_by_role("heading", name="Overview").wait_for()
            demo.sessions[name] = {"cookies": page.context.cookies()}
        return page

    return log_in
