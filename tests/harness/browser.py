"""Opens reports in headless Chromium: the one on PATH, or the one that CHROMIUM names."""

import os
import shutil
from contextlib import contextmanager

from playwright.sync_api import sync_playwright

FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]


@contextmanager
def chromium():
    program = shutil.which(os.environ.get("CHROMIUM", "chromium"))
    assert program, "the report's tests need Chromium: install it, or set CHROMIUM"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=FLAGS)


@contextmanager
def opened(browser, path):
    """A report's page, which must ask for nothing but its own file, and raise no error."""
    page, requests, errors = browser.new_page(viewport={"width": 1360, "height": 900}, offline=True), [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("pageerror", errors.append)
    page.on("console", lambda message: errors.append(message.text))
    page.goto(path.as_uri())
    assert errors == []
    yield page
    page.close()
    assert (requests, errors) == ([path.as_uri()], [])


def next_frame(page):
    page.evaluate("new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))")


def drawn_text(page):
    """The texts on the graph's canvas, each with its place there."""
    next_frame(page)
    page.evaluate(
        """() => {
            const pen = document.getElementById("canvas").getContext("2d");
            window.drawn = [];
            pen.fillText = (text, x, y) => drawn.push([text, pen.getTransform().transformPoint({ x, y })]);
            document.getElementById("coloring").dispatchEvent(new Event("change"));
        }"""
    )
    next_frame(page)
    return page.evaluate("drawn.map(([text, { x, y }]) => [text, { x, y }])")
