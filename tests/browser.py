"""Chromium, with every request that leaves this machine refused and noted."""

import contextlib
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from chromium import chromium_path


@dataclass
class Tab:
    page: object
    outside_requests: list = field(default_factory=list)
    errors: list = field(default_factory=list)


@contextlib.contextmanager
def open_browser():
    from playwright.sync_api import sync_playwright  # not at the top, so that a GPU host can test without it

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium_path(), args=["--disable-gpu", "--disable-quic"])
        with contextlib.closing(browser):
            yield browser


@contextlib.contextmanager
def open_tab(browser, width=1280, height=1500):
    """It shares no storage with any other tab."""
    tab = Tab(browser.new_page(viewport={"width": width, "height": height}))

    def refuse(route):
        tab.outside_requests.append(route.request.url)
        route.abort()

    tab.page.route(lambda url: urlsplit(url).hostname not in (None, "127.0.0.1"), refuse)
    tab.page.on("pageerror", lambda error: tab.errors.append(str(error)))
    with contextlib.closing(tab.page):
        yield tab
