"""A flame graph's page in the `browser` fixture, as a reader sees and uses it."""
from pathlib import Path

from support import tracectl


class Page:
    def __init__(self, browser, *command):
        self.browser = browser
        tracectl(*(command or ["export"]), "--format", "flamegraph", "-o", "flame.html")
        self.url = Path("flame.html").resolve().as_uri()
        browser.open(self.url)
        assert not browser.seen("Runtime.exceptionThrown")

    def each(self, selector, expression):
        """Of every element `e` that can be seen."""
        return self.browser.evaluate(f"""[...document.querySelectorAll("{selector}")]
            .filter(e => e.getClientRects().length).map(e => ({expression}))""")

    def boxes(self, selector=".frame"):
        return self.each(selector, r"""{ text: e.textContent,
            colour: getComputedStyle(e).backgroundColor.match(/\d+/g),
            ink: getComputedStyle(e).color.match(/\d+/g),
            ...e.getBoundingClientRect().toJSON() }""")

    def box(self, text):
        return next(box for box in self.boxes(".frame, button") if box["text"] == text)

    def shares(self):
        """Each frame's width, in percent of the graph's."""
        whole = self.boxes("#graph")[0]["width"]
        return sorted((box["text"], round(100 * box["width"] / whole)) for box in self.boxes())

    def row(self, depth):
        """The same for one row, from the left."""
        boxes = self.boxes()
        top = sorted({box["top"] for box in boxes})[depth]
        return [(box["text"], round(100 * box["width"] / boxes[0]["width"]))
                for box in sorted(boxes, key=lambda box: box["x"]) if box["top"] == top]

    def rows(self, table):
        return [row for row in self.each(f"{table} tr", """[...e.querySelectorAll("td")]
            .map(cell => cell.textContent)""") if row]

    def activity(self):
        """The strip's bars, in percent of the highest."""
        return self.each("#strip > div > div", "Math.round(parseFloat(e.style.height))")

    def text(self, name):
        return self.browser.evaluate(f"document.getElementById('{name}').innerText")

    def options(self, menu):
        return self.each(f"#{menu}", "[...e.options].map(option => option.text)")[0]

    def choose(self, menu, text):
        """The option that is that text, or else the first that begins with it."""
        options = self.options(menu)
        index = options.index(text if text in options else
                              next(option for option in options if option.startswith(text)))
        self.each(f"#{menu}", f"e.selectedIndex = {index}, e.dispatchEvent(new Event('change'))")

    def point_at(self, text, **how):
        box = self.box(text)
        self.browser.point(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2, **how)

    def drag(self, start, end):
        """Across the strip, between fractions of its width."""
        strip, = self.boxes("#strip")
        self.browser.drag(*(strip["x"] + strip["width"] * at for at in (start, end)),
                          strip["y"] + 5)

    def press(self, *keys, shift=False):
        for key in keys:
            self.browser.press(key, shift)

    def tab_to(self, name):
        """Presses Tab until the element of that id or text has the focus."""
        for _ in range(60):
            self.press("Tab")
            if self.each(":focus", "e.id || e.textContent") == [name]:
                return
        raise AssertionError(f"Tab does not reach {name}")

    def search(self, text):
        self.press("/")
        self.browser.send("Input.insertText", text=text)
        return sorted(box["text"] for box in self.boxes(".match")), self.text("matched")
