"""Redis against its commandstats and its SLOWLOG, and against itself without probes."""
import json
import re
import shutil
import statistics
from pathlib import Path
from typing import Any

import pytest

from field.sandbox import LOOPBACK, Sandbox, free_port
from field.tracing import Trace, choose, recipe, recording
from harness import conda

OVERHEAD = "[tracer overhead]"


class Redis:
    def __init__(self, sandbox: Sandbox, build: Path | None = None) -> None:
        """The server is Debian's, unless another build is given."""
        self.sandbox = sandbox
        self.programs = sandbox.unpack("redis-tools") / "usr/bin"
        self.port = free_port()
        # One program is the server or a checker, by the name under which it is run.
        server = (self.programs / "redis-check-rdb").rename(self.programs / "redis-server")
        if build:
            shutil.copy(build, server)
        self.server = sandbox.start(server, "--bind", LOOPBACK, "--port", self.port, "--save", "",
                                    "--enable-debug-command", "local")
        self.server.wait_until(lambda: "Ready to accept" in self.server.log(), "its start")

    def run(self, program: str, *arguments: object) -> str:
        return self.sandbox.run(self.programs / program, "-h", LOOPBACK, "-p", self.port,
                                *arguments)

    def command(self, *words: object) -> str:
        return self.run("redis-cli", *words)

    def benchmark(self, commands: str, count: int) -> None:
        self.run("redis-benchmark", "-q", "-t", commands, "-n", count, "-c", 10, "-P", 20)

    def commandstats(self) -> dict[str, int]:
        """How often each command has run since the server started."""
        found = re.findall(r"cmdstat_(\S+):calls=(\d+)", self.command("info", "commandstats"))
        return {name: int(calls) for name, calls in found}

    def slowlog_ns(self, command: str) -> list[int]:
        """The durations of that command's entries, oldest first."""
        entries = json.loads(self.command("--json", "slowlog", "get", -1))
        return [entry[2] * 1000 for entry in reversed(entries) if entry[3][0] == command]


def test_counts_are_those_of_commandstats(sandbox: Sandbox) -> None:
    redis = Redis(sandbox)
    with recording(sandbox, redis.server,
                   *choose("call", "setCommand", "getCommand", "incrCommand")) as trace:
        redis.benchmark("set,get,incr", 20_000)
        redis.benchmark("get,lpush", 10_000)
    stats = redis.commandstats()
    redis.server.stop()

    counts = trace.call_counts()
    print(f"Redis: {stats}; traced: {counts}")
    assert stats["get"] >= 30_000
    assert counts == {"call": sum(stats.values()), "setCommand": stats["set"],
                      "getCommand": stats["get"], "incrCommand": stats["incr"]}
    trace.assert_nothing_is_missing()


def test_latency_by_command_is_that_of_commandstats(sandbox: Sandbox) -> None:
    """conda-forge's build has DWARF."""
    redis = Redis(sandbox, conda.prefix("redis-server=8", dependencies=False) / "bin/redis-server")
    record, report = recipe("What is Redis's latency by command?")
    with recording(sandbox, redis.server, *record) as trace:
        redis.command("debug", "populate", 300_000)
        redis.benchmark("set,get,incr,lpush", 20_000)
        redis.command("-r", 20, "keys", "*absent*")
        redis.command("-r", 5, "sort", "mylist", "alpha", "limit", 0, 1)
    stats = {name: (int(calls), int(microseconds) * 1000) for name, calls, microseconds in
             re.findall(r"cmdstat_(\S+):calls=(\d+),usec=(\d+)",
                        redis.command("info", "commandstats"))}
    redis.server.stop()

    groups = trace.by_value(report)
    print("Redis:", *(f"{name} {groups[name]['total_ns'] / max(total, 1):.3f}"
                      for name, (_, total) in stats.items()), "times its own time")
    assert {name: group["calls"] for name, group in groups.items()} == {
        name: calls for name, (calls, _) in stats.items()}
    assert groups["get"]["calls"] >= 20_000
    assert groups["get"]["median_ns"] < groups["keys"]["median_ns"] / 10
    # A quick command takes less than the rest of call(), which Redis leaves out.
    for name in "debug", "keys", "sort":
        assert groups[name]["total_ns"] == pytest.approx(stats[name][1], rel=0.1)
    trace.assert_nothing_is_missing()


def test_slow_calls_are_those_of_the_slowlog(sandbox: Sandbox) -> None:
    redis = Redis(sandbox)
    redis.command("debug", "populate", 300_000)
    redis.command("config", "set", "slowlog-log-slower-than", 1000)
    with recording(sandbox, redis.server, *choose("keysCommand"), "--threshold", "1ms") as trace:
        redis.command("-r", 20, "keys", "*absent*")
    logged = redis.slowlog_ns("keys")
    redis.server.stop()

    (thread,) = trace.query("timeline")["trace"]["threads"]
    traced = [call["duration_ns"] for call in thread["calls"]]
    assert len(traced) == len(logged) == 20
    ratios = [ours / own for ours, own in zip(traced, logged)]
    print(f"Redis: median {statistics.median(logged) / 1e6:.2f} ms; traced: "
          f"{min(ratios):.4f} to {max(ratios):.4f} times each entry")
    # Redis reads its clock outside the function. It can be preempted in between, so a single entry
    # may be much longer than the call, but none can be shorter.
    assert max(ratios) < 1.01
    assert statistics.median(ratios) == pytest.approx(1, abs=0.02)
    trace.assert_nothing_is_missing()


def shares(trace: Trace) -> dict[str, float]:
    """The parts of the program's own samples that are within `call`, by two measures.

    The whole is the time within processInputBuffer(), which parses and runs commands. Time in the
    network stack is left out, since it depends on how the client and the server take turns.
    """
    rows: dict[str, Any] = trace.functions("sampling")
    whole = rows["processInputBuffer"]["total"]
    assert whole > 500
    return {key: rows["call"][key] / whole for key in ("self", "total")}


def test_the_cost_of_probes_is_one_row_of_the_samples(sandbox: Sandbox) -> None:
    redis = Redis(sandbox)
    traces = []
    for options in ["--mode", "sampling"], ["--mode", "sampling,trace", *choose("call")]:
        with recording(sandbox, redis.server, "--frequency", 9999, *options) as trace:
            redis.benchmark("set,get", 300_000)
        traces.append(trace)
    redis.server.stop()

    alone, probed = traces
    rows = probed.functions("sampling")
    raw = probed.query("report", "--mode", "sampling", "--raw-frames")["sampling"]["samples"]
    own, ours = shares(alone), shares(probed)
    print(f"Redis: call has {own['self']:.1%} self and {own['total']:.1%} total; probed: "
          f"{ours['self']:.1%} and {ours['total']:.1%}, and "
          f"{rows.get(OVERHEAD, {'self': 0})['self'] / raw:.1%} of all samples are overhead")
    assert probed.query("report", "--mode", "sampling")["sampling"]["samples"] == raw
    assert OVERHEAD not in alone.functions("sampling")
    assert rows[OVERHEAD]["self"] > rows["call"]["total"]
    # A trap leaves the caches and the branch predictor cold, which the function does pay for.
    assert ours["self"] == pytest.approx(own["self"], abs=0.06)
    assert ours["total"] == pytest.approx(own["total"], abs=0.15)


def test_a_clients_slow_get_is_explained_by_another_clients_keys(sandbox: Sandbox) -> None:
    redis = Redis(sandbox)
    redis.command("debug", "populate", 500_000)
    client = sandbox.start(redis.programs / "redis-cli", "-h", LOOPBACK, "-p", redis.port,
                           "-r", -1, "-i", 0.001, "get", "key:1")
    client.wait_until(lambda: redis.commandstats().get("get"), "its first GET")
    with recording(sandbox, redis.server, "--pid", client.process.pid, "--explain",
                   "--span", "GET=syscall:sendto..syscall:recvfrom") as trace:
        redis.command("keys", "*1*2*3*4*5*6*x")
        gets = redis.commandstats()["get"]
        client.wait_until(lambda: redis.commandstats()["get"] > gets + 10, "more GETs")
    (keys_ns,) = redis.slowlog_ns("keys")
    redis.server.stop()

    call = trace.query("explain", "-f", "GET", "--pid", client.process.pid)["calls"][0]
    blamed_ns = sum(step["duration_ns"] for step in call["path"]
                    if step["pid"] == redis.server.process.pid and "keysCommand" in step["stack"])
    print(f"Redis: of a GET of {call['duration_ns'] / 1e6:.1f} ms, {blamed_ns / 1e6:.1f} are put "
          f"on KEYS, which took {keys_ns / 1e6:.1f} by its SLOWLOG")
    assert blamed_ns > 0.9 * call["duration_ns"]
    assert blamed_ns == pytest.approx(keys_ns, rel=0.15)
