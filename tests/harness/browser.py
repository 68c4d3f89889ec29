"""Headless Chromium, driven through its DevTools pipe, with no way out to the network."""
import json
import os
import select
import subprocess
from pathlib import Path
from typing import Any

from harness.daemon import PATIENCE
from harness.paths import tool

SHIFT = 8
# A key needs its code to move the focus, press a button or work a menu.
KEY_CODES = {"Tab": 9, "Enter": 13, "Escape": 27, "ArrowLeft": 37, "ArrowUp": 38, "ArrowRight": 39,
             "ArrowDown": 40}


class Browser:
    def __init__(self, folder: Path, width: int = 1200, height: int = 800) -> None:
        as_root = ["--no-sandbox"] if os.geteuid() == 0 else []
        # Root's would raise its own priority, and starve the tests beside it.
        humble = [tool("setpriv"), "--bounding-set=-sys_nice", "--inh-caps=-sys_nice"]
        self.process = subprocess.Popen(
            ["sh", "-c", 'exec "$@" 3<&0 4>&1 </dev/null >/dev/null 2>&1', "sh",
             *(humble if as_root else []),
             tool("chromium"), "--headless", "--disable-gpu", *as_root,
             "--remote-debugging-pipe", "--disable-background-networking", "--no-proxy-server",
             "--host-resolver-rules=MAP * ~NOTFOUND",
             f"--user-data-dir={folder}"],
            stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0)
        self.received, self.last_id = b"", 0
        self.session: dict[str, str] = {}
        self.events: list[Any] = []
        target = self.send("Target.createTarget", url="about:blank")
        self.session = self.send("Target.attachToTarget", flatten=True, **target)
        self.send("Emulation.setDeviceMetricsOverride", width=width, height=height,
                  deviceScaleFactor=1, mobile=False)
        self.send("Emulation.setFocusEmulationEnabled", enabled=True)
        for domain in "Runtime", "Network", "Page":
            self.send(f"{domain}.enable")

    def close(self) -> None:
        """Chromium leaves, with its children, when its pipe closes."""
        self.process.communicate(timeout=PATIENCE)

    def _receive(self) -> Any:
        assert self.process.stdout
        while b"\0" not in self.received:
            assert select.select([self.process.stdout], [], [], PATIENCE)[0]
            chunk = os.read(self.process.stdout.fileno(), 1 << 20)
            assert chunk, "Chromium has gone"
            self.received += chunk
        message, self.received = self.received.split(b"\0", 1)
        self.events.append(json.loads(message))
        return self.events[-1]

    def send(self, method: str, **params: object) -> Any:
        assert self.process.stdin
        self.last_id += 1
        request = {"id": self.last_id, "method": method, "params": params, **self.session}
        self.process.stdin.write(json.dumps(request).encode() + b"\0")
        while (message := self._receive()).get("id") != self.last_id:
            pass
        assert "error" not in message, message
        return message["result"]

    def seen(self, method: str) -> list[Any]:
        """The parameters of those events since the page was opened."""
        return [event["params"] for event in self.events if event.get("method") == method]

    def open(self, url: str) -> None:
        """Loads it anew, even if only its fragment differs from the open page's."""
        for each in "about:blank", url:
            self.events = []
            self.send("Page.navigate", url=each)
            while not self.seen("Page.loadEventFired"):
                self._receive()

    def evaluate(self, expression: str) -> Any:
        result = self.send("Runtime.evaluate", expression=expression, returnByValue=True,
                           awaitPromise=True)
        assert "exceptionDetails" not in result, result
        return result["result"].get("value")

    def _mouse(self, step: str, x: float, y: float, shift: bool = False) -> None:
        self.send("Input.dispatchMouseEvent", type=step, x=x, y=y, button="left", clickCount=1,
                  modifiers=SHIFT * shift)

    def point(self, x: float, y: float, click: bool = False, shift: bool = False) -> None:
        self.send("Input.dispatchMouseEvent", type="mouseMoved", x=x, y=y)
        for step in ("mousePressed", "mouseReleased") if click else ():
            self._mouse(step, x, y, shift)

    def drag(self, start: float, end: float, y: float) -> None:
        for step, x in ("mousePressed", start), ("mouseMoved", end), ("mouseReleased", end):
            self._mouse(step, x, y)

    def press(self, key: str, shift: bool = False) -> None:
        for step in "keyDown", "keyUp":
            self.send("Input.dispatchKeyEvent", type=step, key=key, modifiers=SHIFT * shift,
                      windowsVirtualKeyCode=KEY_CODES.get(key, 0),
                      text="\r" if (step, key) == ("keyDown", "Enter") else "")
