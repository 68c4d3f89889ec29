"""The limits of the metrics endpoint, at and past each."""
import contextlib
import re
import select
import socket
import time

import pytest

import support
from harness.daemon import PATIENCE

LOOPBACK = "127.0.0.1"
REQUEST = b"GET /metrics HTTP/1.0\r\n\r\n"


@pytest.mark.costly
def test_a_client_past_the_most_waits_until_the_silent_ones_are_closed(start_daemon):
    daemon = start_daemon(f"[daemon]\nmetrics-listen = {LOOPBACK}:0\n")
    port = int(re.findall(r"serves metrics on \S+:(\d+)/metrics", daemon.log())[-1])
    before, start = len(daemon.descriptors()), time.monotonic()
    with contextlib.ExitStack() as stack:
        def connect(number):
            return stack.enter_context(socket.create_connection(
                (LOOPBACK, port), PATIENCE, source_address=(f"127.0.0.{2 + number // 8}", 0)))

        silent = [connect(number) for number in range(64)]
        support.wait_for(lambda: len(daemon.descriptors()) == before + 64, "their acceptance")
        late = connect(64)
        late.sendall(REQUEST)
        assert select.select([late], [], [], PATIENCE)[0] and time.monotonic() - start > 9
        assert b" 200 " in late.recv(64)
        assert all(client.recv(64) == b"" for client in silent)
