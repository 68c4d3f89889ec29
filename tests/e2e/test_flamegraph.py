"""The flame graph's page, used with mouse and keyboard in headless Chromium."""
from pathlib import Path

import pytest

from page import Page
from support import tracectl
from test_exports import AWKWARD, write_awkward_trace
from traces import Trace, frame, thread

pytestmark = pytest.mark.together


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
    page.choose("state", "Running")
    assert page.shares() == [("all", 100), ("app", 100), ("main", 100), ("work", 100)]


def test_a_diff_is_red_where_time_grew_and_can_show_what_went(browser):
    Trace().samples("main a", 20).samples("main b", 60).samples("main gone", 20).write("old")
    Trace(host="canary").samples("main a", 140).samples("main b", 60).write("new")
    page = Page(browser, "diff", "old", "new")
    assert "recorded for 200 ms on canary" in page.text("facts")
    assert "compared with 100 ms on testhost" in page.text("facts")
    assert page.shares() == [("a", 70), ("all", 100), ("b", 30), ("main", 100)]
    redness = {box["text"]: int(box["colour"][0]) - int(box["colour"][2]) for box in page.boxes()}
    assert redness["b"] < redness["main"] == 0 < redness["a"]
    page.point_at("a")
    assert "Change: +250.00%" in page.text("tip")
    page.choose("side", "Widths before")
    assert ("gone", 20) in page.shares() and "before: 100 samples" in page.text("facts")


@pytest.mark.parametrize("name, shown", [
    ("void std::__sort<std::vector<int>::iterator, less>(int*, int*)", "std::__sort<…>(…)"),
    ("std::ostream& shop::operator<<(std::ostream&, shop::Basket const&)", "shop::operator<<(…)"),
    ("<alloc::vec::Vec<T> as core::iter::FromIterator<T>>::from_iter",
     "<alloc::vec::Vec<…> as core::iter::FromIterator<…>>::from_iter")])
def test_a_long_name_is_shortened_and_its_tip_has_the_whole(browser, name, shown):
    Trace().samples([name]).write()
    page = Page(browser)
    page.point_at(shown)
    assert page.text("tip").startswith(name)


def test_awkward_names_stay_text(browser):
    write_awkward_trace()
    page = Page(browser)
    assert {box["text"] for box in page.boxes()} == {"all", "main", *AWKWARD.values()}
    for name in AWKWARD.values():
        page.point_at(name)
        assert page.text("tip").startswith(name)
    assert "<b>\\xff\\x1b" in page.text("facts")
    page.point_at("Functions", click=True)
    assert {row[2] for row in page.rows("#functions")} == {"main", *AWKWARD.values()}
    page.point_at("main", click=True)
    assert {row[1] for row in page.rows(".callees")} == set(AWKWARD.values())
    assert browser.evaluate("document.querySelectorAll('script, b').length") == 3


def test_the_names_of_threads_and_containers_and_a_made_up_url_stay_text(browser):
    evil = "</script><b>"
    (Trace().samples("main a", on=thread(evil, 1, container_id="c", container_name=evil))
     .samples("main b", on=thread("other", 2, unit="<!--")).write())
    page = Page(browser)
    assert all(evil in page.options(menu)[1] + page.options(menu)[2]
               for menu in ("group", "process", "thread"))
    for choice in ("metric group process thread state side time view zoom search sort "
                   "function").split():
        for value in evil, "m0_m-1", "-1-99", "(":
            browser.evaluate(f"""new Promise(done => {{
                addEventListener("hashchange", () => done(), {{ once: true }});
                location.hash = new URLSearchParams({{ {choice}: "{value}" }}); }})""")
    assert not browser.seen("Runtime.exceptionThrown")
    assert browser.evaluate("document.querySelectorAll('script, b').length") == 3


def test_an_empty_graph_says_so(browser):
    Trace().write()
    assert "Nothing was recorded" in Page(browser).text("graph")


def test_from_the_bottom_up(page):
    page.point_at("Bottom up", click=True)
    assert page.row(1) == [("walk", 50), ("read", 30), ("operator[]", 10), ("parse", 10)]
    page.point_at("read", click=True)
    assert [page.row(depth) for depth in (2, 3)] == [[("parse", 100)], [("main", 100)]]


def test_the_table_of_functions_sorts_and_gives_callers_and_callees(page):
    def names():
        return [row[2] for row in page.rows("#functions")]

    page.point_at("Functions", click=True)
    assert page.rows("#functions")[0] == ["50.00% 50 ms", "60.00% 60 ms", "walk", "app"]
    assert names() == ["walk", "read", "parse", "operator[]", "main"]
    page.point_at("Total", click=True)
    assert names() == ["main", "walk", "parse", "read", "operator[]"]
    page.point_at("Function", click=True)
    assert names() == sorted(names())
    page.point_at("Object", click=True)
    assert names()[0] == "walk"
    page.point_at("walk", click=True)
    assert page.rows(".callers") == [["60.00% 60 ms", "main"], ["50.00% 50 ms", "walk"]]
    assert page.rows(".callees") == [["50.00% 50 ms", "walk"], ["10.00% 10 ms", "operator[]"]]
    page.search("pars")
    assert names() == ["parse"]
    page.point_at("Top down", click=True)
    page.point_at("read", click=True, shift=True)
    assert page.rows(".callers") == [["30.00% 30 ms", "parse"]]


@pytest.fixture
def host(browser):
    """A second: 500 ms of app, then 300 of web's main thread, 100 of its worker, 100 of cron."""
    shop = {"container_id": "abcdef012345", "container_name": "shop"}
    trace = Trace()
    trace.now -= 500_000  # so that no sample is on the edge of an interval
    (trace.samples("main parse", 500, on=thread(unit="app.service"))
     .samples("main serve", 300, on=thread("web", 200, **shop))
     .samples("start work", 100, on=thread("web", 200, 201, "worker", **shop))
     .samples("main tick", 100, on=thread("cron", 300, **shop)).write(end=1000))
    return Page(browser)


def test_a_range_of_time_filters_all_else(host):
    host.drag(0.405, 0.595)
    assert host.text("time") == "0.40 s to 0.60 s"
    assert "200 samples, 200 ms chosen" in host.text("facts")
    assert host.row(3) == [("parse", 50), ("serve", 50)]
    assert host.options("process") == ["All processes", "app (100): 50.00%", "web (200): 50.00%"]
    assert host.search("serve")[1] == "50.00% matched"
    host.point_at("Functions", click=True)
    assert host.rows("#functions") == [["50.00% 100 ms", "50.00% 100 ms", "serve", "app"]]
    host.point_at("Whole time", click=True)
    assert host.rows("#functions") == [["30.00% 300 ms", "30.00% 300 ms", "serve", "app"]]


def test_a_container_a_process_or_a_thread_is_chosen(host):
    assert host.options("group")[1:] == ["app.service: 50.00%", "shop: 50.00%"]
    host.choose("group", "shop")
    assert host.row(1) == [("cron", 20), ("web", 80)]
    assert host.activity() == [0] * 50 + [100] * 50
    host.choose("process", "web")
    assert host.row(3) == [("serve", 75), ("work", 25)]
    host.choose("thread", "worker")
    assert host.row(3) == [("work", 100)] and "100 samples" in host.text("facts")
    assert host.activity() == [0] * 80 + [100] * 10 + [0] * 10
    host.choose("group", "All")
    assert "1,000 samples" in host.text("facts")


def test_a_link_shows_the_same_view(host):
    host.drag(0.455, 0.895)
    host.choose("process", "web")
    host.point_at("Bottom up", click=True)
    host.point_at("serve", click=True)
    host.search("mai")
    seen = host.shares(), host.text("facts"), host.text("matched"), host.text("time")
    assert seen[2:] == ("75.00% matched", "0.45 s to 0.90 s")
    host.browser.open(host.browser.evaluate("location.href"))
    assert (host.shares(), host.text("facts"), host.text("matched"), host.text("time")) == seen


def test_the_keyboard_does_all_that_the_mouse_does(host):
    host.tab_to("strip")
    host.press("ArrowLeft")
    assert host.text("time") == "0.99 s to 1.00 s"
    host.press(*["ArrowLeft"] * 19, shift=True)
    assert host.row(3) == [("tick", 50), ("work", 50)]
    host.press(*["ArrowLeft"] * 10)
    assert host.row(3) == [("serve", 50), ("work", 50)]
    host.press("Escape")
    host.tab_to("graph")
    host.press("ArrowDown", "ArrowRight", "ArrowRight", "ArrowDown")
    assert "Total: 30.00%" in host.text("tip")
    host.press("ArrowUp", "Enter")
    assert host.row(3) == [("serve", 75), ("work", 25)]
    host.press("ArrowDown", "ArrowDown")
    host.press("Enter", shift=True)
    assert host.rows(".callers") == [["30.00% 300 ms", "main"]]
    host.tab_to("Total")
    host.press("Enter")
    assert host.rows("#functions")[0][1:3] == ["90.00% 900 ms", "main"]
    host.tab_to("group")
    host.press("ArrowDown", "ArrowDown")
    assert host.rows("#functions")[0][1:3] == ["80.00% 400 ms", "main"]


def test_each_mode_is_in_the_one_page(browser):
    (Trace("sampling,trace").samples("main work", 10).call("inner", 2, 5, depth=1)
     .call("outer", 0, 12, self_ns=9_000_000).write())
    page = Page(browser)
    assert page.row(3) == [("work", 100)]
    page.choose("metric", page.options("metric")[1])
    assert [page.row(2), page.row(3)] == [[("outer", 100)], [("inner", 25)]]
    assert "12 ms" in page.text("facts")


def test_a_state_has_one_colour_and_a_kind_of_wait_can_be_chosen(browser):
    (Trace().samples("main work", 20).samples("main epoll_wait", 50, state="sleeping")
     .samples("main put pthread_mutex_lock", 10, state="sleeping")
     .samples("main save", 10, state="io-wait").samples("main spin", 10, state="runnable").write())
    page = Page(browser)
    colours = {box["text"]: tuple(box["colour"]) for box in page.boxes()}
    assert colours["epoll_wait"] == colours["put"] == colours["[sleeping]"]
    assert len({colours[name] for name in ("work", "put", "save", "spin")}) == 4
    page.choose("state", "Blocked: lock")
    assert page.row(3) == [("put", 100)]
    page.choose("state", "Blocked")
    assert "80 samples" in page.text("facts")


def test_source_lines_are_there_only_if_asked_for(browser):
    source = Path("app.c").resolve()
    source.write_text("int a;\n\tsum += a < b; // </script>\n")
    (Trace().samples(["main", frame("add", file=str(source), line=2)], 3)
     .samples(["main", frame("add", file="/no/such.c", line=9)], 1).write())
    assert "Lines" not in Page(browser).text("views")
    assert "sum += a " not in Path("flame.html").read_text()
    page = Page(browser, "export", "--lines")
    page.point_at("Lines", click=True)
    assert page.rows("#lines") == [["75.00% 3 ms", "app.c:2", "add", "sum += a < b; // </script>"],
                                   ["25.00% 1 ms", "such.c:9", "add", ""]]
    assert "--lines goes with" in tracectl("export", "--format", "folded", "--lines",
                                           status=2).stderr


def luminance(colour):
    parts = [((int(part) / 255 + 0.055) / 1.055) ** 2.4 for part in colour[:3]]
    return sum(weight * part for weight, part in zip((0.2126, 0.7152, 0.0722), parts)) + 0.05


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_text_stands_out_in_light_and_dark(page, scheme):
    page.browser.send("Emulation.setEmulatedMedia",
                      features=[{"name": "prefers-color-scheme", "value": scheme}])
    body, = page.boxes("body")
    assert (luminance(body["colour"]) > luminance(body["ink"])) == (scheme == "light")
    assert all(map(page.boxes, ("footer", ".frame", "#views button")))
    for box in page.boxes("body, footer, .frame, #views button"):
        low, high = sorted(map(luminance, (box["colour"], box["ink"])))
        assert high / low >= 4.5, box  # WCAG's level AA


def test_what_is_too_narrow_is_merged_and_can_be_opened(browser):
    trace = Trace().samples("main wide", 900)
    for number in range(100):
        trace.samples(f"main narrow{number}")
    trace.write()
    page = Page(browser)
    assert page.row(3) == [("wide", 90), ("100 more", 10)]
    assert "merged" in page.text("footer")
    page.point_at("100 more", click=True)
    assert [share for _, share in page.row(4)] == [1] * 100


def test_a_page_past_its_bound_says_so_and_keeps_its_totals(browser):
    trace = Trace().samples("main hot", 1000)
    for number in range(4000):
        trace.samples(["main", "rare", f"f{number}" + "x" * 3000])
    trace.write()
    page = Page(browser)
    assert Path("flame.html").stat().st_size < 10e6
    assert "the rarest stacks end in [merged]: 4,000 samples" in page.text("caveats")
    assert [page.row(3), page.row(4)] == [[("hot", 20), ("rare", 80)], [("[merged]", 80)]]
    page.point_at("Functions", click=True)
    hot, first_rare = page.rows("#functions")[:2]
    assert (hot[0], first_rare[0]) == ("20.00% 1 s", "0.02% 1 ms")
