"""Reports in a real browser."""

import pytest
from report_browser import check, chromium, look, opened
from report_cases import HOSTILE, TASKS, case

from myna.report.page import render

pytestmark = pytest.mark.xdist_group("browser")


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


def test_boxes_lie_on_their_objects_and_dark_mode_is_dark(browser, report):
    with opened(browser, report("detect")) as page:
        look(page, 360, "dark")
        image, box = (
            page.locator(f".frame {tag}").first.evaluate("e => e.getBoundingClientRect()") for tag in ("img", "path")
        )
        shares = (box["x"] - image["x"]) / image["width"], (box["bottom"] - image["y"]) / image["height"]
        assert shares == pytest.approx((20 / 120, 60 / 90), abs=0.02)
        assert page.evaluate("getComputedStyle(document.body).backgroundColor") == "rgb(17, 20, 23)"
