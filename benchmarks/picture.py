"""Draws the README's plot from the recorded sweep. Needs Chromium on PATH, and no GPU."""

import shutil

from playwright.sync_api import sync_playwright

import lab
from benchmarks.tables import DOCS, RECORDING

if __name__ == "__main__":
    html = lab.read(RECORDING / "cliffs.jsonl").plot().to_html(config={"staticPlot": True})
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 900, "height": 600}, device_scale_factor=1.5)
        page.set_content(html)
        page.locator(".main-svg").first.screenshot(path=DOCS / "cliffs.png")
