"""A minute's profiles of 500 containers, pushed to a server that holds each request for 500 ms."""
import os
import time

from bench.measure import Bench, measure
from harness.paths import BUILD
from harness.pyroscope import Pyroscope
from harness.stand_in import Answer, Request

CONTAINERS, HOLD, PERIOD = 500, 0.5, 10 ** 9 // 99


class SlowPyroscope(Pyroscope):
    """Reads its requests only afterwards, since its own speed is not the question."""

    def answer(self, request: Request) -> Answer:
        time.sleep(HOLD)
        return Answer(200)

    def read_requests(self) -> None:
        for request in self.requests:
            assert super().answer(request).status == 200


def run(bench: Bench) -> None:
    os.environ["no_proxy"] = "*"
    for protocol in "pyroscope", "otlp":
        with SlowPyroscope() as server:
            output = measure(BUILD / "bench" / "push_containers", server.url, protocol).stdout
        samples, seconds = map(float, output.split())
        server.read_requests()
        assert len(server.stored) == CONTAINERS
        assert samples * PERIOD == sum(series.types["process_cpu:cpu:nanoseconds:cpu:nanoseconds"]
                                       for series in server.stored)
        bench.figure(f"{protocol}: from the closed file to the last answer", seconds, "s",
                     at_most=10)
        bench.figure("  requests", len(server.requests))
        bench.figure("  sent", sum(len(request.body) for request in server.requests) / 1e6, "MB")
