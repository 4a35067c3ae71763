import shutil
from contextlib import contextmanager

from playwright.sync_api import sync_playwright

from tests.support.processes import require

_OFFLINE = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]


@contextmanager
def new_page():
    require("chromium", hint="install your system's chromium package")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=_OFFLINE
        )
        yield browser.new_context(viewport={"width": 1440, "height": 900}).new_page()
        browser.close()


@contextmanager
def signed_in(server, user="admin", password=None):
    """A Chromium page. Anything on its console, or any request to another host, is a failure."""
    with new_page() as page:
        faults = []
        page.on("pageerror", faults.append)
        page.on(
            "console",
            lambda line: line.type == "error" and faults.append((line.text, line.location)),
        )
        page.on("request", lambda sent: sent.url.startswith(server.url) or faults.append(sent.url))
        page.goto(server.url)
        page.get_by_label("Username").fill(user)
        page.get_by_label("Password").fill(password or server.password)
        page.get_by_role("button", name="Sign in").click()
        page.wait_for_selector(".chart svg")
        yield page
    assert faults == []
