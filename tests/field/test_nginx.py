"""nginx against its access log. Its ngx_http_process_request() ends in a tail call."""
import gzip
import http.client
import math
import random
from concurrent.futures import ThreadPoolExecutor

import pytest

from field.sandbox import LOOPBACK, Sandbox, free_port
from field.tracing import choose, recording

CLIENTS = 4
FUNCTION = "ngx_http_process_request"

# nginx reads the clock once in each turn of its event loop, so it logs 0.000 for a request that
# is served in one turn, however long that takes. Here a compressed response is held back until it
# is complete, and is then sent in two parts, so that it is logged in the next turn. `deferred` and
# the lack of keep-alive let only one request begin in a turn. $request_time is then the length of
# the turn in which FUNCTION ran.
CONFIGURATION = """
daemon off;
worker_processes 2;
pid nginx.pid;
events {{ }}
http {{
    log_format timed '$status $request_time';
    access_log access.log timed;
    client_body_temp_path temp;
    proxy_temp_path temp;
    fastcgi_temp_path temp;
    uwsgi_temp_path temp;
    scgi_temp_path temp;
    keepalive_timeout 0;
    gzip on;
    gzip_comp_level 9;
    gzip_buffers 2 256k;
    postpone_output 1m;
    server {{
        listen {address}:{port} deferred;
        root .;
        {locations}
    }}
}}
"""


class Nginx:
    """Serves the pages, which are given by name."""

    def __init__(self, sandbox: Sandbox, pages: dict[str, bytes]) -> None:
        self.pages = pages
        self.port = free_port()
        self.access_log = sandbox.folder / "access.log"
        locations = ""
        for name, text in pages.items():
            (sandbox.folder / name).write_bytes(text)
            first_part = len(gzip.compress(text)) * 3 // 4
            locations += f"location = /{name} {{ sendfile_max_chunk {first_part}; }}\n"
        (sandbox.folder / "nginx.conf").write_text(
            CONFIGURATION.format(address=LOOPBACK, port=self.port, locations=locations))
        self.server = sandbox.start(sandbox.unpack("nginx") / "usr/sbin/nginx", "-e", "stderr",
                                    "-p", sandbox.folder, "-c", "nginx.conf")
        self.server.wait_until((sandbox.folder / "nginx.pid").exists, "its start")

    def fetch(self, name: str) -> None:
        connection = http.client.HTTPConnection(LOOPBACK, self.port, timeout=60)
        try:
            connection.request("GET", f"/{name}", headers={"Accept-Encoding": "gzip"})
            intact = gzip.decompress(connection.getresponse().read()) == self.pages[name]
        finally:
            connection.close()
        assert intact, name

    def load(self, names: list[str]) -> list[float]:
        """Requests each page, and returns the seconds that the log gives, in ascending order."""
        with ThreadPoolExecutor(CLIENTS) as clients:
            list(clients.map(self.fetch, names))
        self.server.wait_until(lambda: self.access_log.read_text().count("\n") >= len(names),
                               "the last request to be logged")
        lines = [line.split() for line in self.access_log.read_text().splitlines()]
        assert [status for status, _ in lines] == ["200"] * len(names)
        return sorted(float(seconds) for _, seconds in lines)


def slow_to_compress(size: int) -> bytes:
    """Text with many near matches. It shrinks so far that no socket is too small for it."""
    chance = random.Random(1)
    words = [bytes(chance.choices(b"ab", k=64)) for _ in range(16)]
    return b"".join(chance.choices(words, k=size // 64))


def test_counts_are_exact(sandbox: Sandbox) -> None:
    nginx = Nginx(sandbox, {"small.html": slow_to_compress(1024)})
    with recording(sandbox, nginx.server, *choose(FUNCTION, "ngx_http_free_request")) as trace:
        logged = len(nginx.load(["small.html"] * 5000))
    nginx.server.stop()

    counts = trace.call_counts()
    print(f"nginx: {logged} requests; traced: {counts}")
    assert counts == {FUNCTION: logged, "ngx_http_free_request": logged}
    trace.assert_nothing_is_missing()


def test_median_and_p99_are_those_of_the_log(sandbox: Sandbox) -> None:
    nginx = Nginx(sandbox, {"medium.html": slow_to_compress(512 << 10),
                            "large.html": slow_to_compress(2 << 20)})
    with recording(sandbox, nginx.server, *choose(FUNCTION)) as trace:
        logged = nginx.load((["medium.html"] * 11 + ["large.html"]) * 3)
    nginx.server.stop()

    row = trace.functions()[FUNCTION]
    assert row["calls"] == len(logged)
    for key, share in ("median_ns", 0.5), ("p99_ns", 0.99):
        own, traced = logged[math.ceil(len(logged) * share) - 1], row[key] / 1e9
        print(f"nginx: {key.removesuffix('_ns')} {own:.3f} s; traced: {traced:.4f} s")
        assert own >= 0.02, "too short for a log in milliseconds"
        assert traced == pytest.approx(own, rel=0.1)
    trace.assert_nothing_is_missing()
