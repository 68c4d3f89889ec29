"""The daemon's push, to stand-ins for Pyroscope and the OpenTelemetry Collector."""
import base64
import contextlib
import gzip
import os
import socket
import time
import urllib.parse
from pathlib import Path

import pytest

import readers
import support
from captures import steady, wait_for_events
from harness import otlp
from harness.collector import INVALID_ARGUMENT, Collector, failure, partial_success
from harness.pyroscope import INGEST, OTLP, PUSH, Pyroscope, read_push
from harness.stand_in import HANG, Answer
from test_fleet import finish_one_file, metrics, pushes, rotated, wait_for_metric
from traces import Trace

pytestmark = pytest.mark.together

SECRET = "glc_s3cr3t-t0ken"
CPU = "process_cpu:cpu:nanoseconds:cpu:nanoseconds"
SAMPLES = "process_cpu:samples:count:cpu:nanoseconds"
WALL = "wall:wall:nanoseconds:wall:nanoseconds"
WEB_PAGE = Answer(200, b"<!doctype html><title>Sign in</title>", "text/html")


@pytest.fixture
def serve(monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    with contextlib.ExitStack() as stack:
        yield lambda kind, **options: stack.enter_context(support.available(kind, **options))


@pytest.fixture
def server(serve):
    return serve(Pyroscope)


@pytest.fixture(params=[PUSH, INGEST, OTLP], ids=["push.v1", "ingest", "otlp"])
def any_way(request, server):
    """A Pyroscope with only one way in, and the section that leads there."""
    server.paths = {request.param}
    if request.param != OTLP:
        return server, f"[push]\nurl = {server.url}\n"
    support.available(otlp.descriptors)
    return server, f"[push]\nurl = {server.url}\nprotocol = otlp\n"


def wait_for_stored(server, count):
    support.wait_for(lambda: len(server.stored) >= count, f"{count} profiles")
    return server.stored


def wait_for_requests(server, count):
    support.wait_for(lambda: len(server.requests) >= count, f"{count} requests")
    return server.requests


def services(server):
    return [series.labels["service_name"] for series in server.stored]


def pprof(series, *options):
    Path("pushed.pb.gz").write_bytes(series.pprof)
    return readers.pprof("pushed.pb.gz", *options)


def spooled(names, age=0, state="running"):
    """Files of three samples in the spool's first format: the query of /ingest, then the body."""
    now = int(time.time()) - age
    Trace(wall=now * 10 ** 9).samples("main work", 3, state=state).write()
    support.tracectl("export", "--format", "pprof", "-o", "profile")
    return [f"format=pprof&spyName=tracectl&from={now}&until={now + 1}&name="
            f"{urllib.parse.quote(name, safe='')}\n".encode() + Path("profile").read_bytes()
            for name in names]


def start_with_spool(start_daemon, config, files):
    daemon = start_daemon()
    (daemon.state / "spool").mkdir()
    for number, data in enumerate(files, 1):
        (daemon.state / "spool" / f"{number:016x}.push").write_bytes(data)
    daemon.reload(config)
    return daemon


def settled(daemon, count):
    """How many were sent, rejected and dropped, once that makes `count`."""
    def results():
        found = metrics(daemon)
        return [found[pushes(result)] for result in ("sent", "rejected", "dropped")]

    support.wait_for(lambda: sum(results()) >= count, f"{count} profiles to be settled")
    assert os.listdir(daemon.state / "spool") == []
    return results()


def names(count):
    return [f"s{index}{{host=a}}" for index in range(count)]


@pytest.mark.in_turn
def test_captured_text_is_never_pushed(start_daemon, spawn, any_way):
    server, section = any_way
    daemon = start_daemon(section)
    shell = spawn("sh", "-c", "while :; do test -e /absent/hunter2; done")
    daemon.ctl("start", "--name", "x", "--pid", shell.pid, "--mode", "sampling,trace",
               "-f", "syscall:*stat*", "--threshold", "1h", "--rotate", "300ms")
    wait_for_stored(server, 2)
    daemon.ctl("stop", "x")
    assert "/absent/hunter2" in support.tracectl("report", *rotated(daemon), "--mode", "trace",
                                                 "--by", "arg:path").stdout
    for request in server.requests:
        body = gzip.decompress(request.body) if request.body[:2] == b"\x1f\x8b" else request.body
        assert b"hunter2" not in body + request.path.encode()
    assert not any("hunter2" in pprof(series, "-raw") for series in server.stored if series.pprof)


def test_every_sample_of_the_rotated_files_is_pushed_once(start_daemon, spawn, server):
    daemon = start_daemon(f"[push]\nurl = {server.url}/\ntenant = team-a\n"
                          f"[capture web]\npid = {steady(spawn).pid}\nrotate = 200ms\n"
                          "label = region=eu,west}\n")
    wait_for_stored(server, 2)
    daemon.ctl("stop", "web")
    counts = [support.query("info", path)["events"]["recorded"] for path in rotated(daemon)]
    counts = [count for count in counts if count]
    assert settled(daemon, len(counts)) == [len(counts), 0, 0]

    for request in server.requests:
        assert (request.path, request.status) == (PUSH, 200)
        assert request.headers["X-Scope-OrgID"] == "team-a"
        assert "Authorization" not in request.headers
    assert sum(len(read_push(request.body)) for request in server.requests) == len(counts)
    for series, count in zip(server.stored, counts, strict=True):
        assert {"host": socket.gethostname(), "capture": "web", "region": "eu_west_"}.items() \
            <= series.labels.items()
        assert f"Total samples = {count} " in pprof(series, "-top", "-sample_index=samples")
    assert "steady_work" in pprof(server.stored[counts.index(max(counts))], "-top")


def test_units_and_containers_are_series_of_one_request(start_daemon, spawn, server, cgroup):
    container = "c0ffee" * 10 + "beef"
    for folder in "api.service", f"docker-{container}.scope":
        (cgroup / folder).mkdir()
        (cgroup / folder / "cgroup.procs").write_text(str(steady(spawn).pid))
    daemon = start_daemon(f"[push]\nurl = {server.url}\n")
    daemon.ctl("start", "--name", "x", "--cgroup", cgroup, "--rotate", "1h")
    wait_for_events(daemon, "x", 100)
    daemon.ctl("stop", "x")
    (request,) = wait_for_requests(server, 1)
    unit, contained = server.stored
    assert unit.labels["service_name"] == unit.labels["unit"] == "api.service"
    assert "container" not in unit.labels and contained.labels["container_id"] == container
    for series in unit, contained:
        assert request.status == 200 and "steady" in pprof(series, "-tags")


def test_the_wall_clock_gives_both_types_and_a_label_names_the_host(start_daemon, spawn, any_way):
    server, section = any_way
    daemon = start_daemon(f"{section}[capture x]\npid = {steady(spawn).pid}\n"
                          f"pid = {spawn('sleep', 1000).pid}\nclock = wall\nrotate = 1h\n"
                          "label = host=web-1\nlabel = service_name=shop\n")
    wait_for_events(daemon, "x", 20)
    daemon.ctl("stop", "x")
    assert settled(daemon, 2) == [2, 0, 0]

    support.tracectl("export", *rotated(daemon), "--format", "pprof", "-o", "whole")
    cpu, wall = server.stored
    assert 0 < cpu.types[CPU] < wall.types[WALL]
    for index, total in ("cpu", cpu.types[CPU]), ("wall", wall.types[WALL]):
        assert f" of {total}ns total" in readers.pprof("whole", "-top", "-unit=ns",
                                                       f"-sample_index={index}")
    assert not any(":cpu:" in kind for kind in wall.types)
    for series in cpu, wall:
        assert series.labels["host.name" if OTLP in server.paths else "host"] == "web-1"
        assert series.labels["service_name"] == "shop"


def test_an_outage_behind_the_server_drops_nothing(start_daemon, any_way):
    server, section = any_way
    server.down = True
    daemon = start_with_spool(start_daemon, section, spooled(names(3)))
    status = {PUSH: 503, INGEST: 422, OTLP: 500}[min(server.paths)]
    daemon.wait_for_log(f"HTTP status {status}; ")
    assert "service is unavailable" in daemon.log()
    server.down = False
    assert settled(daemon, 3) == [3, 0, 0]
    assert sorted(services(server)) == ["s0", "s1", "s2"]


def test_only_the_profile_that_is_at_fault_is_dropped(start_daemon, any_way):
    server, section = any_way
    files = spooled(names(6))
    files[4:4] = spooled(["stale{host=a}"], age=7200)
    daemon = start_with_spool(start_daemon, section, files)
    assert settled(daemon, 7) == [6, 1, 0]
    assert sorted(services(server)) == [f"s{index}" for index in range(6)]
    assert daemon.log().count("refused") == 1 and "refused a profile of stale: " in daemon.log()
    assert "profile with labels is outside of ingestion window" in daemon.log()


def test_a_refusal_that_hides_an_outage_drops_no_other(start_daemon, server):
    server.down = True
    daemon = start_with_spool(start_daemon, f"[push]\nurl = {server.url}\n",
                              spooled(names(2)) + spooled(["stale{host=a}"], age=7200))
    assert [request.status for request in wait_for_requests(server, 2)[:2]] == [400, 503]
    server.down = False
    assert settled(daemon, 3) == [2, 1, 0] and services(server) == ["s0", "s1"]


def test_the_log_is_not_flooded_with_refusals(start_daemon, server):
    daemon = start_with_spool(start_daemon, f"[push]\nurl = {server.url}\n",
                              spooled(names(40), age=7200))
    assert settled(daemon, 40) == [0, 40, 0]
    assert daemon.log().count("refused") == 10 and "any more are only counted" in daemon.log()


def test_requests_shrink_to_the_servers_limits(start_daemon, server):
    files = spooled(names(3))
    server.script = [Answer(413, b"<h1>Request Entity Too Large</h1>", "text/html")]
    server.burst = len(gzip.decompress(files[0].split(b"\n", 1)[1]))
    daemon = start_with_spool(start_daemon, f"[push]\nurl = {server.url}\n", files)
    assert settled(daemon, 3) == [3, 0, 0] and services(server) == ["s0", "s1", "s2"]
    assert [(len(read_push(request.body)), request.status) for request in server.requests[:3]] \
        == [(3, 413), (2, 429), (1, 200)]


@pytest.mark.parametrize("answer", [Answer(404), Answer(403), Answer(501), WEB_PAGE,
                                    Answer(302, headers={"Location": "/login"})],
                         ids=lambda answer: str(answer.status))
def test_a_server_without_push_v1_gets_the_same_series_at_ingest(start_daemon, serve, answer):
    new, old = serve(Pyroscope), serve(Pyroscope)
    old.script = [answer]
    files = [*spooled(["a.service{host=h,_9=x y%}", "b{service_name=c@d}"]),
             *spooled(["e{host=h}"], state="sleeping")]
    for server in new, old:
        daemon = start_with_spool(start_daemon, f"[push]\nurl = {server.url}/ingest\n", files)
        assert settled(daemon, 3) == [3, 0, 0]
    assert [request.path for request in new.requests] == [PUSH]
    assert [request.path for request in old.requests] == [PUSH, INGEST, INGEST, INGEST]
    assert daemon.log().count("so profiles go to /ingest") == 1
    assert [(series.labels, series.pprof) for series in new.stored] \
        == [(series.labels, series.pprof) for series in old.stored]
    assert services(new) == ["a.service", "c@d", "e"] and new.stored[0].labels["_9"] == "x y%"
    assert new.stored[0].types[SAMPLES] == 3 and new.stored[2].types[WALL] == 3_000_000


def test_a_wrong_address_drops_nothing(start_daemon, serve):
    collector = serve(Collector)
    section = f"[push]\nurl = {collector.url}\n"
    daemon = start_with_spool(start_daemon, section, spooled(names(2)))
    daemon.wait_for_log("HTTP status 404 for /ingest; check url and protocol")
    daemon.reload(f"[push]\nurl = {collector.url}{OTLP}/\nprotocol = OTLP\n")
    wait_for_stored(collector, 2)
    assert [(profile.resource, profile.type, profile.total) for profile in collector.stored] \
        == [({"service.name": name, "host.name": "a"}, "samples/count", 3) for name in ("s0", "s1")]


def test_a_web_page_is_not_taken_for_a_receipt(start_daemon, serve):
    collector = serve(Collector)
    collector.script = [WEB_PAGE]
    daemon = start_with_spool(start_daemon, f"[push]\nurl = {collector.url}\nprotocol = otlp\n",
                              spooled(names(1)))
    assert settled(daemon, 1) == [1, 0, 0] and len(collector.stored) == 1
    assert f"HTTP status 200 and a web page for {OTLP}" in daemon.log()


def test_the_wait_doubles_or_is_what_the_server_asks_for(start_daemon, server):
    server.script = [Answer(429, headers={"Retry-After": "2"}), Answer(503, b"busy\x1b[2J")]
    daemon = start_with_spool(start_daemon, f"[push]\nurl = {server.url}\n", spooled(names(1)))
    assert settled(daemon, 1) == [1, 0, 0]
    first, second, third = server.requests
    # The first wait would be 1 s but for the header, and the second is twice that.
    assert second.arrived - first.arrived >= 2 and third.arrived - second.arrived >= 2
    assert first.body == third.body and "503; busy\\x1b[2J" in daemon.log()
    assert metrics(daemon)["push_retries_total"] == 2


def test_a_profile_that_always_fails_holds_up_no_other(start_daemon, server):
    server.paths = {INGEST}
    server.script = [Answer(404)] + [Answer(422)] * 3
    daemon = start_with_spool(start_daemon, f"[push]\nurl = {server.url}\n", spooled(names(2)))
    assert settled(daemon, 2) == [2, 0, 0] and services(server) == ["s1", "s0"]


def test_a_damaged_file_of_the_spool_holds_up_no_other(start_daemon, server):
    first, cut, last = spooled(names(3))
    daemon = start_with_spool(start_daemon, f"[push]\nurl = {server.url}\n",
                              [first, cut[:-20], b"", b"\0" * 300, last])
    assert settled(daemon, 5) == [2, 0, 3] and services(server) == ["s0", "s2"]
    assert "a profile in the spool is damaged" in daemon.log()


def test_what_an_otlp_receiver_says_is_heeded(start_daemon, serve):
    collector = serve(Collector)
    collector.script = [failure(400, INVALID_ARGUMENT, "no such tenant")] * 4 \
        + [partial_success(1, "over quota"), partial_success(0, "upgrade soon")]
    collector.down = True
    daemon = start_with_spool(start_daemon, f"[push]\nurl = {collector.url}\nprotocol = otlp\n",
                              spooled(names(8)))
    daemon.wait_for_log("HTTP status 503; sending queue is full")
    collector.down = False
    assert settled(daemon, 8) == [6, 2, 0]
    assert [profile.resource["service.name"] for profile in collector.stored] \
        == ["s4", "s5", "s6", "s7"]
    for text in ("of s0: HTTP status 400; no such tenant", "refused 1 of 1 profiles: over quota",
                 "warns: upgrade soon"):
        assert text in daemon.log()


def test_an_otlp_push_has_the_stacks_of_the_export(start_daemon, spawn, serve):
    collector = serve(Collector)
    daemon = start_daemon(f"[push]\nurl = {collector.url}\nprotocol = otlp\n[capture x]\n"
                          f"pid = {steady(spawn).pid}\nrotate = 1h\nlabel = team.name=a,b\n")
    wait_for_events(daemon, "x", 20)
    daemon.ctl("stop", "x")
    (pushed,) = wait_for_stored(collector, 1)
    support.tracectl("export", *rotated(daemon), "--format", "otlp", "-o", "exported")
    _, exported = otlp.decode(Path("exported").read_bytes())

    assert (pushed.type, pushed.period_type) == ("samples/count", "cpu/nanoseconds")
    assert pushed.resource["team.name"] == "a,b"
    assert {frame.function for sample in pushed.samples for frame in sample.stack} \
        >= {"main", "steady_work"}
    for sample in exported.samples:
        sample.attributes = {"process.executable.name": sample.attributes["thread.name"]}
    assert pushed == exported


def test_two_captures_of_one_process_draw_a_warning(start_daemon, spawn, server):
    daemon = start_daemon(f"[push]\nurl = {server.url}\n")
    shared, other = steady(spawn), steady(spawn)
    finish_one_file(daemon, shared, "earlier")
    for name, target in ("wide", shared), ("narrow", shared), ("apart", other):
        daemon.ctl("start", "--name", name, "--pid", target.pid, "--rotate", "1h")
    for name in "wide", "narrow", "apart":
        wait_for_events(daemon, name, 5)
        daemon.ctl("stop", name)
    wait_for_stored(server, 4)
    assert f"the captures narrow and wide both push process {shared.pid}," in daemon.log()
    assert daemon.log().count("twice") == 1


def test_a_section_without_a_server_draws_a_warning(start_daemon):
    daemon = start_daemon("[push]\ntenant = team-a\n")
    assert f"{daemon.config}:1: [push] has no url" in daemon.log()


@pytest.mark.parametrize("keys, header", [
    ("token-file = secret", f"Bearer {SECRET}"),
    ("username = 42\npassword-file = {here}/secret",
     "Basic " + base64.b64encode(f"42:{SECRET}".encode()).decode()),
])
def test_credentials_reach_the_server_and_nothing_else(start_daemon, spawn, server, monkeypatch,
                                                       keys, header):
    monkeypatch.setenv("CREDENTIALS_DIRECTORY", os.getcwd())
    Path("secret").write_text("stale\n")
    server.authorization = header
    daemon = start_daemon(f"[push]\nurl = {server.url}\n{keys.format(here=os.getcwd())}\n")
    target = steady(spawn)
    finish_one_file(daemon, target)
    daemon.wait_for_log("HTTP status 401; check the credentials")
    Path("secret").write_text(f"\ufeff{SECRET}\r\n")
    assert settled(daemon, 1) == [1, 0, 0]

    server.script = [Answer(400, f"bad request with {header}".encode())]
    finish_one_file(daemon, target)
    daemon.wait_for_log("HTTP status 400")
    shown = [daemon.log(), daemon.ctl("metrics"), daemon.ctl("list", "--json"),
             *(support.tracectl("info", path, "--json").stdout for path in rotated(daemon))]
    assert not any(secret in text for text in shown for secret in (SECRET, header.split()[1]))


def test_the_spool_is_bounded_and_survives_a_killed_daemon(start_daemon, spawn, server):
    server.script = [Answer(HANG)] * 2
    daemon = start_daemon(f"[push]\nurl = {server.url}\nspool-size = 64K\n")
    daemon.ctl("start", "--name", "x", "--pid", steady(spawn).pid, "--rotate", "100ms")
    wait_for_metric(daemon, pushes("dropped"), 2)
    daemon.kill()
    waiting = sorted((daemon.state / "spool").glob("*.push"))
    bodies = [path.read_bytes().split(b"\n", 1)[1] for path in waiting]
    assert 8 <= len(waiting) <= 17

    daemon.start()
    wait_for_requests(server, 2)
    assert daemon.terminate() == 0, "a server that hangs does not hold the daemon up"
    daemon.start()
    support.wait_for(lambda: not os.listdir(daemon.state / "spool"), "the spool to empty")
    sent = [series.pprof for series in server.stored]
    assert len(sent) >= 8 and sent == bodies[-len(sent):]


def test_a_reload_does_not_wait_for_the_old_push(start_daemon, spawn, serve):
    old, new = serve(Pyroscope), serve(Pyroscope)
    os.mkfifo("token")
    daemon = start_daemon(f"[push]\nurl = {old.url}\ntoken-file = {os.getcwd()}/token\n")
    target = steady(spawn)
    finish_one_file(daemon, target, "before")
    # It opens once the daemon reads from it, which then waits for as long as it stays open.
    with open("token", "w"):
        daemon.reload(f"[push]\nurl = {new.url}\n")
        finish_one_file(daemon, target, "meanwhile")
    assert [series.labels["capture"] for series in wait_for_stored(new, 2)] \
        == ["before", "meanwhile"]


def make_certificate(name, subject):
    """Leaves NAME.crt, and returns a file that has its key too."""
    support.run(support.tool("openssl"), "req", "-x509", "-newkey", "ed25519", "-nodes",
                "-subj", f"/CN={name}", "-addext", f"subjectAltName={subject}",
                "-keyout", "key", "-out", f"{name}.crt")
    Path(name).write_text(Path("key").read_text() + Path(f"{name}.crt").read_text())
    return name


def test_certificates_are_verified(start_daemon, spawn, serve):
    server = serve(Pyroscope, certificate=make_certificate("right", "IP:127.0.0.1"))
    misnamed = serve(Pyroscope, certificate=make_certificate("wrong", "DNS:elsewhere.invalid"))

    daemon = start_daemon(f"[push]\nurl = {server.url}\n")
    finish_one_file(daemon, steady(spawn))
    daemon.wait_for_log("self-signed certificate")
    daemon.reload(f"[push]\nurl = {misnamed.url}\nca-file = {os.getcwd()}/wrong.crt\n")
    daemon.wait_for_log("subject name")
    assert server.requests == misnamed.requests == []
    daemon.reload(f"[push]\nurl = {server.url}\nca-file = {os.getcwd()}/right.crt\n")
    wait_for_stored(server, 1)


def test_nothing_is_loaded_or_spooled_unless_configured(daemon, spawn):
    finish_one_file(daemon, steady(spawn))
    assert "libcurl" not in Path(f"/proc/{daemon.pid}/maps").read_text()
    assert not (daemon.state / "spool").exists() and "push" not in daemon.ctl("metrics")
