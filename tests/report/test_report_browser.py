"""Reports in a real browser."""

import base64
import io

import numpy as np
import pytest
from PIL import Image
from report_browser import check, chromium, look, opened
from report_cases import BOX, HOSTILE, SIZE, TASKS, case

from myna.report.page import render

pytestmark = pytest.mark.xdist_group("browser")

# Text that spills out of its cell or figure, and numbers that are broken across lines.
_SPOILED = """() => {
    const text = e => { const range = new Range(); range.selectNodeContents(e); return range; };
    const spills = e => text(e).getBoundingClientRect().width > e.getBoundingClientRect().width + 1;
    const all = selector => [...document.querySelectorAll(selector)];
    return [
        ...all("td, th, .bars li > span, .figures b").filter(spills),
        ...all("td:not(.rows *), .bars b, .figures b").filter(e => text(e).getClientRects().length > 1),
    ].map(e => e.textContent);
}"""


@pytest.fixture(scope="module")  # Playwright's event loop must be gone before other modules run.
def browser():
    with chromium() as started:
        yield started


@pytest.fixture
def report(tmp_path):
    def write(task, *names, **options):
        (file := tmp_path / "report.html").write_text(render(*case(task, tmp_path, *names), **options), "utf-8")
        return file

    return write


@pytest.mark.parametrize("task", TASKS)
def test_hostile_names_stay_text(browser, report, task):
    text = check(browser, report(task, HOSTILE))
    assert "<b>x</b>" in text
    if task != "regress":
        assert all(name in text for name in (*HOSTILE[:4], r"a\x00\x1b\u202eb", r"lone\udc80"))


def test_200_classes_in_chinese_and_thai(browser, report):
    names = [f"{'红嘴相思鸟' if i % 2 else 'นกกระจอกบ้าน'}{i}" for i in range(200)]
    text = check(browser, report("classify", names))
    assert all(name in text for name in names)


def test_an_audit_without_thumbnails(browser, report):
    text = check(browser, report("detect", HOSTILE, thumbnails=False, audit=True))
    assert "Check the labels of 4 photos" in text


@pytest.mark.parametrize("task", TASKS)
def test_no_figure_or_name_is_clipped(browser, report, task):
    names = [f"black-throated mountain laughingthrush {i}" for i in range(22)]
    with opened(browser, report(task, names, thumbnails=False)) as page:
        for width in 360, 700, 1200:
            look(page, width, "light")
            assert page.evaluate(_SPOILED) == []
            assert page.evaluate("document.documentElement.scrollWidth") <= width
            # Only a matrix may need scrolling, and a wide screen holds this one whole.
            tables = page.locator(".scroll" if width == 1200 else ".scroll:has(.scores)")
            assert tables.evaluate_all("all => all.every(e => e.scrollWidth <= e.clientWidth)")


def test_boxes_lie_on_their_objects_and_dark_mode_is_dark(browser, report):
    with opened(browser, report("detect")) as page:
        look(page, 360, "dark")
        card = page.locator("#overlays article", has=page.locator('img[alt="15.png"]'))  # A sparrow, drawn in red.
        assert card.locator(".key i").evaluate("e => getComputedStyle(e).color") == "rgb(255, 25, 25)"
        source = card.locator("img").first.get_attribute("src")
        assert page.evaluate("getComputedStyle(document.body).backgroundColor") == "rgb(17, 20, 23)"
    pixels = np.asarray(Image.open(io.BytesIO(base64.b64decode(source.partition(",")[2]))), int)
    rows, columns = np.nonzero(np.abs(pixels - (255, 25, 25)).max(2) < 50)
    shares = np.divide([columns.min(), rows.min(), columns.max(), rows.max()], pixels.shape[1::-1] * 2)
    assert shares == pytest.approx(np.divide(BOX, SIZE * 2), abs=0.01)
