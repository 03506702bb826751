#!/usr/bin/env python3
"""Opens the page of `mirtool view` in headless Chromium, clicks through it, and checks what it shows."""

import argparse
import json
import re
import shutil
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from playwright.sync_api import Browser, Locator, Page, expect, sync_playwright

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
def opened(browser: Browser, folder: Path, *words: object, width: int = 1500, height: int = 800) -> Iterator[Page]:
    """The page for some input. It must raise no error, open no dialog and fetch nothing."""
    html = folder / "view.html"
    run(MIRTOOL, "view", "-o", html, *words)
    page = browser.new_page(viewport={"width": width, "height": height}, offline=True)
    complaints: list[str] = []
    page.on("pageerror", lambda error: complaints.append(str(error)))
    page.on("console", lambda message: complaints.append(message.text))
    page.on("dialog", lambda dialog: complaints.append(f"dialog: {dialog.message}"))
    page.on(
        "request", lambda request: complaints.extend([request.url] if not request.url.startswith(html.as_uri()) else [])
    )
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


def tab(page: Page, title: str) -> Locator:
    return page.get_by_role("tab", name=title, exact=True)


def scroll_to(page: Page, top: int) -> None:
    page.evaluate("top => { byId('scroller').scrollTop = top; return new Promise(requestAnimationFrame); }", top)


def history_steps(page: Page) -> None:
    first = page.locator("#name").inner_text()
    page.locator("#functions button").nth(1).click()
    expect(page.locator("#name")).not_to_have_text(first)
    second = page.locator("#name").inner_text()
    tab(page, "greedy").click()
    page.locator(".row .value").first.click()
    heading = page.locator("#story h2").inner_text()
    page.go_back()
    expect(page.locator("#story h2")).to_have_count(0)
    page.go_back()
    expect(tab(page, "greedy")).to_have_attribute("aria-selected", "false")
    page.go_back()
    expect(page.locator("#name")).to_have_text(first)
    for _ in range(3):
        page.go_forward()
    expect(page.locator("#name")).to_have_text(second)
    expect(page.locator("#story h2")).to_have_text(heading)


def every_slot_is_explained(page: Page) -> None:
    tab(page, "frame").click()
    holds = page.locator("#frame td:last-child").all_inner_texts()
    assert holds and all(holds), holds


def steps_count_from_the_view(page: Page) -> None:
    tab(page, "greedy").click()
    scroll_to(page, 0)
    page.locator("#next").click()
    expect(page.locator("#count")).to_have_text(re.compile(r"^1 of \d+$"))
    page.locator("#next").click()
    expect(page.locator("#count")).to_have_text(re.compile(r"^2 of "))
    expect(page.locator(".row.current")).to_be_in_viewport()
    scroll_to(page, 320)
    seen = [row.get_attribute("data-id") for row in page.locator(".row.changed, .row.added, .row.removed").all()]
    page.locator("#next").click()
    expect(page.locator(".row.current")).to_have_attribute("data-id", seen[0] or "")


def a_moved_run_is_one_step(page: Page) -> None:
    tab(page, "sink").click()
    page.locator("#next").click()
    expect(page.locator("#count")).to_have_text("1 of 1")
    expect(page.locator(".row.moved")).to_have_count(4)
    page.locator(".row.current").get_by_text("from bb.0").click()
    expect(page.locator(".row.current.gone")).to_contain_text("to bb.1")


def missing_things_are_said(page: Page) -> None:
    page.locator("#find").press_sequentially("%1234567")
    expect(page.locator("#message")).to_have_text("This function has no value %1234567.")
    expect(page.locator("#story h2")).to_have_count(0)
    page.goto(page.url.split("#")[0] + "#function=nowhere")
    expect(page.locator("#message")).to_have_text("There is no function nowhere.")


def place_and_focus_survive(page: Page) -> None:
    tab(page, "input").click()
    scroll_to(page, 300)
    top = page.locator(".row").first.get_attribute("data-id") or ""
    for title in ("frame", "greedy", "input"):
        tab(page, title).focus()
        page.keyboard.press("Enter")
        expect(tab(page, title)).to_have_attribute("aria-selected", "true")
        expect(tab(page, title)).to_be_focused()
    expect(page.locator(".row").first).to_have_attribute("data-id", top)
    assert page.evaluate("byId('scroller').scrollTop") == 300


def llcs_code_in_source_terms(page: Page) -> None:
    expect(page.locator("#summary")).to_contain_text("as llc allocates it")
    expect(page.locator("#costliest")).to_contain_text("globals")
    expect(page.locator("aside")).not_to_contain_text("added no code")
    page.locator("#loops button").first.click()
    expect(page.locator(".row.current")).to_contain_text("while.body")
    expect(page.locator("#story")).to_contain_text(re.compile(r"globals in %stack\.\d"))
    expect(page.locator("#story")).to_contain_text(re.compile(r"acc in \$\w+"))
    page.locator("#find").fill("globals")
    scroll_to(page, 0)
    page.locator("#story .jump", has_text=re.compile(r"interpreter\.c:12:")).first.click()
    expect(page.locator(".row.current .chosen").first).to_be_in_viewport()
    expect(page.locator(".source", has_text="globals[").first).to_be_in_viewport()
    block = page.locator("#story .jump", has_text=re.compile(r"^bb[\w.]+$")).last
    name = block.inner_text()
    block.click()
    expect(page.locator(".row.current")).to_contain_text(name)
    page.locator("#blocks button").first.click()
    expect(page.locator(".row.current.label")).to_be_in_viewport()


def a_small_window_is_enough(page: Page) -> None:
    expect(page.locator("nav")).to_be_hidden()
    page.locator("#list").click()
    expect(page.locator("nav")).to_be_visible()
    overflow = "byId('scroller').scrollWidth - byId('scroller').clientWidth"
    assert page.evaluate(overflow) > 0
    page.locator("#wrap").click()
    assert page.evaluate(overflow) == 0
    clipped = "[...document.querySelectorAll('.code')].filter(it => it.scrollHeight > it.clientHeight + ROW / 2).length"
    assert page.evaluate(clipped) == 0
    narrow = page.evaluate("byId('scroller').clientWidth")
    page.locator("#panel").click()
    assert page.evaluate("byId('scroller').clientWidth") > narrow + 150


def parts_of_a_register_are_one_value(page: Page) -> None:
    assert page.evaluate("state.sheet.round.columns.filter(name => /^.[er]?a[xl]$/.test(name)).length") == 1
    tab(page, "greedy").click()
    operands = page.locator(".row:not(.gone)", has_text="MOVZX32rr8").locator(".value")
    expect(operands.nth(0)).to_have_attribute("title", re.compile("^%2 "))
    expect(operands.nth(1)).to_have_attribute("title", re.compile("^%1 "))
    stored = page.locator(".row:not(.gone)", has_text="MOV8mr").locator(".value").last
    expect(stored).to_have_attribute("title", re.compile("^%2 "))


def check_each_point(browser: Browser, folder: Path, words: list[object]) -> None:
    for check in (
        history_steps,
        every_slot_is_explained,
        steps_count_from_the_view,
        missing_things_are_said,
        place_and_focus_survive,
    ):
        with opened(browser, folder, *words) as page:
            check(page)
    with opened(browser, folder, ROOT / "testdata/report/view.mir", "-mtriple=x86_64") as page:
        a_moved_run_is_one_step(page)
        tab(page, "live ranges").click()
        parts_of_a_register_are_one_value(page)
    source = [ROOT / "testdata/report/interpreter.c", "--", "--target=x86_64-linux-gnu"]
    with opened(browser, folder, *source, width=1280, height=720) as page:
        llcs_code_in_source_terms(page)
        a_small_window_is_enough(page)
        every_slot_is_explained(page)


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
        if not arguments.words:
            check_each_point(browser, folder, words)
        (folder / "hostile.mir").write_text(HOSTILE)
        with opened(browser, folder, folder / "hostile.mir", "-mtriple=riscv64") as page:
            expect(page.locator("#name")).to_have_text(MARKUP)
            expect(page.locator("#rows")).to_contain_text(MARKUP)
            tab(page, "input").click()
            page.locator(".row .value").first.click()
            expect(page.locator("#story h2")).to_contain_text("%__proto__")
            expect(page.locator("img")).to_have_count(0)
    print("passed")


if __name__ == "__main__":
    main()
