"""Chromium, with every request that leaves this machine refused and noted."""

import contextlib
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from chromium import chromium_path

# No other host resolves. Refusing each request from here instead would turn the browser's cache off.
_OFFLINE = ["--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]


@dataclass
class Tab:
    page: object
    outside_requests: list = field(default_factory=list)
    errors: list = field(default_factory=list)


def open_playwright():
    from playwright.sync_api import sync_playwright  # not at the top, so that a GPU host can test without it

    return sync_playwright()


def open_chromium(playwright):
    options = ["--disable-gpu", "--disable-quic", *_OFFLINE]
    return contextlib.closing(playwright.chromium.launch(executable_path=chromium_path(), args=options))


@contextlib.contextmanager
def open_tab(browser, width=1280, height=1500):
    """It shares no storage with any other tab."""
    tab = Tab(browser.new_page(viewport={"width": width, "height": height}))

    def note(request):
        if urlsplit(request.url).hostname not in (None, "127.0.0.1"):
            tab.outside_requests.append(request.url)

    def forget(request):
        """Chromium announces even a request that the page's own policy keeps it from sending."""
        if request.failure == "csp" and request.url in tab.outside_requests:
            tab.outside_requests.remove(request.url)

    tab.page.on("request", note)
    tab.page.on("requestfailed", forget)
    tab.page.on("dialog", lambda dialog: dialog.accept())  # on leaving a notebook that is not saved
    tab.page.on("pageerror", lambda error: tab.errors.append(str(error)))
    with contextlib.closing(tab.page):
        yield tab
