"""The HTML report, in a real browser."""

import shutil

import pytest
import pytest_asyncio
from playwright.async_api import async_playwright

from conformance.report.files import write_report
from tests.report.samples import AS_SHOWN, sample_report

# One browser serves all of these tests.
pytestmark = pytest.mark.asyncio(loop_scope="module")


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def page(tmp_path_factory):
    path = tmp_path_factory.mktemp("report") / "report.html"
    write_report(path, sample_report())
    found = filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"]))
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=next(found))
        page = await browser.new_page(offline=True)
        await page.goto(path.as_uri())
        yield page
        await browser.close()


async def test_the_verdicts_and_the_matrix_are_shown(page):
    assert await page.locator(".verdict h2").all_inner_texts() == ["CONFORMS", "DOES NOT CONFORM"]
    titles = await page.locator("#matrix thead th").all_inner_texts()
    assert titles == ["Cases passed", "good", "__bad__"]
    assert (await page.locator("#matrix td").last.inner_text()).endswith(", 2 failed")


async def test_failures_come_before_the_list_of_rules(page):
    titles = await page.locator("section > h2").all_inner_texts()
    assert titles == ["Failures of stores.__bad__:factory", "Capabilities", "Rules"]


async def test_what_a_provider_returned_stays_text(page):
    assert await page.title() == "Storage provider conformance"
    assert await page.locator(".message").first.inner_text() == AS_SHOWN
    assert await page.locator(".calls .returned").nth(1).inner_text() == f"-> {AS_SHOWN}"
    assert await page.locator("pre").first.inner_text() == AS_SHOWN


async def test_the_page_refers_to_nothing_outside_itself(page):
    assert await page.locator("script, link, [src], [href]:not([href^='#'])").count() == 0


async def test_a_race_is_drawn_as_overlapping_bars(page):
    first, second, third = [await bar.bounding_box() for bar in await page.locator(".bar").all()]
    assert second["x"] < first["x"] + first["width"]
    assert second["x"] + second["width"] < third["x"]
    assert first["y"] < second["y"] < third["y"]


async def test_the_page_fits_a_phone(page):
    await page.set_viewport_size({"width": 375, "height": 700})
    assert await page.evaluate("document.documentElement.scrollWidth") <= 375


async def test_a_rules_sentence_shows_its_code_as_code(page):
    sentences = page.locator("#rules th span")
    assert await sentences.locator("code").count() > 0
    assert "<code>" not in "".join(await sentences.all_text_contents())
