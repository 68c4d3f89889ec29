"""The flame graph, used with mouse and keyboard in headless Chromium."""
from pathlib import Path

import pytest

import readers
from support import tracectl
from test_exports import AWKWARD, write_awkward_trace
from traces import Trace


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    browser = readers.Browser(tmp_path_factory.mktemp("chromium"))
    yield browser
    browser.close()


class Page:
    def __init__(self, browser, *command):
        self.browser = browser
        tracectl(*(command or ["export"]), "--format", "flamegraph", "-o", "flame.html")
        self.url = Path("flame.html").resolve().as_uri()
        browser.open(self.url)
        assert not browser.seen("Runtime.exceptionThrown")

    def boxes(self, selector=".frame"):
        return self.browser.evaluate(f"""[...document.querySelectorAll("{selector}")].map(e => ({{
            text: e.textContent, colour: getComputedStyle(e).backgroundColor.match(/\\d+/g),
            ...e.getBoundingClientRect().toJSON()}}))""")

    def box(self, text):
        return next(box for box in self.boxes(".frame, button") if box["text"] == text)

    def shares(self):
        """Each frame's width, in percent of the graph's."""
        whole = self.boxes("#graph")[0]["width"]
        return sorted((box["text"], round(100 * box["width"] / whole)) for box in self.boxes())

    def point_at(self, text, click=False):
        box = self.box(text)
        self.browser.point(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2, click)

    def text(self, name):
        return self.browser.evaluate(f"document.getElementById('{name}').innerText")

    def search(self, text):
        self.browser.press("/")
        self.browser.send("Input.insertText", text=text)
        return sorted(box["text"] for box in self.boxes(".match")), self.text("matched")


@pytest.fixture
def page(browser):
    (Trace().samples("main parse read", 30).samples("main parse", 10)
     .samples("main walk walk", 50).samples("main walk operator[]", 10).write())
    return Page(browser)


def test_widths_nesting_and_hover(page):
    assert page.shares() == [("all", 100), ("app", 100), ("main", 100), ("operator[]", 10),
                             ("parse", 40), ("read", 30), ("walk", 50), ("walk", 60)]
    parse, read = page.box("parse"), page.box("read")
    assert read["x"] == parse["x"] and 0 <= read["top"] - parse["bottom"] < read["height"]
    page.point_at("parse")
    assert "Total: 40.00% (40 samples, 40 ms)" in page.text("tip")
    assert "Self: 10.00%" in page.text("tip")
    requests = page.browser.seen("Network.requestWillBeSent")
    assert [request["request"]["url"] for request in requests] == [page.url]


def test_zoom_and_the_ways_back(page):
    whole = page.shares()
    for go_back in (lambda: page.browser.press("Escape"),
                    lambda: page.point_at("Reset zoom", click=True),
                    lambda: page.point_at("main", click=True)):
        page.point_at("parse", click=True)
        assert page.shares() == [("all", 100), ("app", 100), ("main", 100), ("parse", 100),
                                 ("read", 75)]
        go_back()
        assert page.shares() == whole


def test_search_counts_nested_matches_once(page):
    for text, expected in [("walk", (["walk", "walk"], "60.00% matched")),
                           ("^(READ|oper)", (["operator[]", "read"], "40.00% matched")),
                           ("operator[", (["operator[]"], "10.00% matched")),
                           ("nothing", ([], "0.00% matched"))]:
        assert page.search(text) == expected
        page.browser.press("Escape")
        page.browser.evaluate("document.activeElement.blur()")
    assert page.text("matched") == ""


def test_blocked_time_can_be_shown_apart(browser):
    Trace().samples("main work", 25).samples("main poll", 75, state="sleeping").write()
    page = Page(browser)
    assert {("work", 25), ("poll", 75), ("[sleeping]", 75)} <= set(page.shares())
    page.point_at("Running", click=True)
    assert page.shares() == [("all", 100), ("app", 100), ("main", 100), ("work", 100)]


def test_a_diff_is_red_where_time_grew_and_can_show_what_went(browser):
    Trace().samples("main a", 20).samples("main b", 60).samples("main gone", 20).write("old")
    Trace().samples("main a", 140).samples("main b", 60).write("new")
    page = Page(browser, "diff", "old", "new")
    assert page.shares() == [("a", 70), ("all", 100), ("b", 30), ("main", 100)]
    redness = {box["text"]: int(box["colour"][0]) - int(box["colour"][2]) for box in page.boxes()}
    assert redness["b"] < redness["main"] == 0 < redness["a"]
    page.point_at("a")
    assert "Change: +250.00%" in page.text("tip")
    page.point_at("Before", click=True)
    assert ("gone", 20) in page.shares()


def test_awkward_names_stay_text(browser):
    write_awkward_trace()
    page = Page(browser)
    assert {box["text"] for box in page.boxes()} == {"all", "main", *AWKWARD.values()}
    for name in AWKWARD.values():
        page.point_at(name)
        assert page.text("tip").startswith(name)
    assert "<b>\\xff\\x1b" in page.text("facts")
    assert browser.evaluate("document.querySelectorAll('script, b').length") == 2


def test_an_empty_graph_says_so(browser):
    Trace().write()
    assert "Nothing was recorded" in Page(browser).text("graph")
