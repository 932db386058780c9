"""Opens reports in a real browser, and checks what every report must keep to.

As a script: python tests/report/report_browser.py RUN/report.html FOLDER, for light, dark and phone screenshots.
"""

import os
import shutil
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest
from playwright.sync_api import sync_playwright

LOOKS = {"light": (1200, "light"), "dark": (1200, "dark"), "phone": (360, "light")}

# The lowest WCAG contrast of any text with what lies behind it.
_CONTRAST = """() => {
    const pen = new OffscreenCanvas(1, 1).getContext("2d", {willReadFrequently: true}), known = {};
    const light = colour => known[colour] ??= (() => {
        pen.fillStyle = colour;
        pen.fillRect(0, 0, 1, 1);
        const [r, g, b] = [...pen.getImageData(0, 0, 1, 1).data].map(v => v / 255)
            .map(v => v <= 0.04045 ? v / 12.92 : ((v + 0.055) / 1.055) ** 2.4);
        return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
    })();
    const behind = e => {
        const colour = getComputedStyle(e).backgroundColor;
        return colour == "rgba(0, 0, 0, 0)" ? behind(e.parentElement) : colour;
    };
    return Math.min(...[...document.querySelectorAll("body *")]
        .filter(e => [...e.childNodes].some(node => node.nodeType == 3 && node.data.trim()))
        .map(e => light(getComputedStyle(e)[e instanceof SVGElement ? "fill" : "color"]) / light(behind(e)))
        .map(ratio => Math.max(ratio, 1 / ratio)));
}"""


@contextmanager
def chromium():
    if not (path := shutil.which("chromium")):
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("There is no chromium on PATH.")
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=path) as browser:
        yield browser


@contextmanager
def opened(browser, file):
    """The page, which must ask for nothing but itself and log nothing, such as a breach of its own policy."""
    address, requests, messages = Path(file).resolve().as_uri(), [], []
    with browser.new_context(offline=True) as context:
        page = context.new_page()
        page.on("request", lambda request: requests.append(request.url))
        page.on("console", lambda message: messages.append(message.text))
        page.goto(address)
        yield page
    assert [url for url in requests if not url.startswith("data:")] == [address]
    assert messages == []


def look(page, width, scheme):
    page.set_viewport_size({"width": width, "height": 800})
    page.emulate_media(color_scheme=scheme)


def check(browser, file):
    """Assert that a report is small, whole, and legible on a phone in light and dark. Returns its text."""
    assert Path(file).stat().st_size < 10_000_000
    with opened(browser, file) as page:
        page.evaluate("document.querySelectorAll('details').forEach(e => e.open = true)")
        assert page.evaluate("document.scripts.length") == 0
        assert page.evaluate("[...document.images].every(image => image.complete && image.naturalWidth > 0)")
        assert page.evaluate("[...document.links].every(link => document.querySelector(link.hash))")
        for scheme in ("light", "dark"):
            look(page, 360, scheme)
            assert page.evaluate("document.documentElement.scrollWidth") <= 360
            assert page.evaluate(_CONTRAST) >= 4.5
        return page.inner_text("body")


def screenshots(browser, file, folder):
    with opened(browser, file) as page:
        for name, way in LOOKS.items():
            look(page, *way)
            page.screenshot(path=Path(folder) / f"{Path(file).stem}-{name}.png", full_page=True)


if __name__ == "__main__":
    with chromium() as started:
        screenshots(started, *sys.argv[1:])
