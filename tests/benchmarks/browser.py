"""How quickly the HTML page responds, in Chromium."""

import shutil
import time
from contextlib import contextmanager
from pathlib import Path

READY = "body[aria-busy=false]"
PAINTED = "new Promise(done => requestAnimationFrame(() => setTimeout(done)))"


def find_chromium():
    return shutil.which("chromium") or shutil.which("chromium-browser")


@contextmanager
def chromium():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=find_chromium())
        try:
            yield browser
        finally:
            browser.close()


def measure_page(path) -> dict[str, float]:
    """Return the seconds from each action until its result is painted, Playwright's included."""
    seconds = {}
    with chromium() as browser:
        page = browser.new_page(viewport={"width": 1280, "height": 800})
        errors = []
        page.on("pageerror", lambda error: errors.append(error))

        def measure(name, action, *args):
            start = time.perf_counter()
            action(*args)
            page.wait_for_selector(READY)
            page.evaluate(PAINTED)
            seconds[name] = time.perf_counter() - start

        measure("open", page.goto, Path(path).resolve().as_uri())
        measure("sort", page.click, "#head .name button")
        measure("select", page.press, "#table", "End")
        measure("search", page.fill, "#search", "1")
        measure("clear search", page.fill, "#search", "")
        if page.is_visible("#flame"):
            page.press("#flame", "ArrowDown")
            measure("zoom", page.press, "#flame", "Enter")
            measure("invert", page.click, "#invert")
        measure("fold", page.click, "#fold")
        if page.is_visible("#thread"):
            measure("one thread", page.press, "#thread", "ArrowDown")
            measure("all threads", page.press, "#thread", "ArrowUp")
    if errors:
        raise RuntimeError(f"the page failed: {errors[0]}")
    return seconds
