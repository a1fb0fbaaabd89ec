import pytest
from playwright.sync_api import sync_playwright

from tests.servers import binary

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=binary("chromium", "chromium-browser"), args=QUIET)


@pytest.fixture
def curator(browser):
    """A browser of their own, on the review page, for a newly invited curator. A script error fails the test."""
    contexts, errors = [], []

    def curator(project, name, role="curator", **options):
        link = project.as_("admin").post("curators", json={"name": name, "role": role}).json()["link"]
        contexts.append(browser.new_context(**options))
        page = contexts[-1].new_page()
        page.on("pageerror", lambda error: errors.append(error))
        page.on("console", lambda message: "Content Security Policy" in message.text and errors.append(message.text))
        page.goto(project.root + link[link.index("/console") :])
        page.fill("[name=password]", "a long password")
        page.keyboard.press("Enter")
        page.wait_for_url("**/review")
        return page

    yield curator
    for context in contexts:
        context.close()
    assert errors == []
