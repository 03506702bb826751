#!/usr/bin/env python3
"""Opens the page of `mirtool view` in headless Chromium, clicks through it, and checks what it shows."""

import argparse
import json
import shutil
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from playwright.sync_api import Browser, Page, expect, sync_playwright

from toolchain import MIRTOOL, ROOT, run

MARKUP = "</script><img src=x onerror=alert(1)><!--"
HOSTILE = f"""name: '{MARKUP}'
tracksRegLiveness: true
body: |
  bb.0:
    %__proto__:gpr = LUI target-flags(riscv-hi) &"{MARKUP}"
    $x10 = COPY %__proto__
    PseudoRET implicit $x10
"""


@contextmanager
def opened(browser: Browser, folder: Path, *words: object) -> Iterator[Page]:
    """The page for some input. It must raise no error, open no dialog and fetch nothing."""
    html = folder / "view.html"
    run(MIRTOOL, "view", *words, "-o", html)
    page = browser.new_page(viewport={"width": 1500, "height": 800}, offline=True)
    complaints: list[str] = []
    page.on("pageerror", lambda error: complaints.append(str(error)))
    page.on("console", lambda message: complaints.append(message.text))
    page.on("dialog", lambda dialog: complaints.append(f"dialog: {dialog.message}"))
    page.on("request", lambda request: complaints.extend([request.url] if request.url != html.as_uri() else []))
    start = time.perf_counter()
    page.goto(html.as_uri())
    page.locator(".row").first.wait_for()
    print(f"{html.stat().st_size / 1e6:.1f} MB, open in {time.perf_counter() - start:.2f} s")
    yield page
    assert not complaints, complaints
    page.close()


def click_a_bar(page: Page) -> None:
    """Tries the columns of the middle row until one has a bar."""
    page.keyboard.press("Escape")
    expect(page.locator("#story h2")).to_have_count(0)
    box = page.locator("#gutter").bounding_box()
    assert box
    for x in range(int(box["width"]) - 1, 0, -5):
        page.mouse.click(box["x"] + x, box["y"] + box["height"] / 2)
        if page.locator("#story h2").count():
            return
    raise AssertionError("no bar could be clicked")


def follow_the_costliest_spill(page: Page, words: list[object], shots: Path | None) -> None:
    spill = json.loads(run(MIRTOOL, "explain", *words, "--format=json"))["values"][0]
    page.locator("#filter").fill(spill["function"])
    page.locator("#functions").get_by_title(spill["function"], exact=True).click()
    expect(page.locator("#name")).to_have_text(spill["function"])
    page.locator("#filter").fill("")
    page.locator("#find").fill(spill["register"])
    expect(page.locator("#story h2")).to_contain_text(f"{spill['register']} ({spill['class']})")
    for tab in page.get_by_role("tab").all():
        start, title = time.perf_counter(), tab.inner_text()
        tab.click()
        if title != "frame":
            page.locator("#next").click()
        print(f"  {title}: {time.perf_counter() - start:.2f} s")
        if title in ("live ranges", "input", "greedy") or title == "frame" and spill["slot"]:
            expect(page.locator("main .chosen:visible").first).to_be_visible()
        assert page.locator(".row").count() < 100, "only the visible rows are in the document"
        if shots:
            page.screenshot(path=shots / f"{title}.png")
    page.keyboard.press("Escape")
    page.get_by_role("tab", name="greedy").click()
    page.locator("#next").click()
    expect(page.locator(".row.changed, .row.added").first).to_be_attached()
    page.get_by_role("tab").first.click()
    page.locator("#next").click()
    link = page.locator(".row .value").first
    heading = link.get_attribute("title") or ""
    link.click()
    expect(page.locator("#story h2")).to_have_text(heading)
    click_a_bar(page)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--screenshots", type=Path, help="a folder for a picture of each tab")
    parser.add_argument("words", nargs="*", help="after --: MIR that spills, and options for mirtool")
    arguments = parser.parse_args()
    words = arguments.words or [ROOT / "testdata" / "sample.mir", "-stress-regalloc=8"]
    with sync_playwright() as playwright, tempfile.TemporaryDirectory() as name:
        folder, browser = Path(name), playwright.chromium.launch(executable_path=shutil.which("chromium"))
        with opened(browser, folder, *words) as page:
            follow_the_costliest_spill(page, words, arguments.screenshots)
        (folder / "hostile.mir").write_text(HOSTILE)
        with opened(browser, folder, folder / "hostile.mir", "-mtriple=riscv64") as page:
            expect(page.locator("#name")).to_have_text(MARKUP)
            expect(page.locator("#rows")).to_contain_text(MARKUP)
            page.locator(".row .value").first.click()
            expect(page.locator("#story h2")).to_contain_text("%__proto__")
            expect(page.locator("img")).to_have_count(0)
    print("passed")


if __name__ == "__main__":
    main()
