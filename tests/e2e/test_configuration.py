"""Captures of the configuration file: waiting, coming back, reloading, retention and metrics."""
import re
from pathlib import Path

import pytest

import support
from captures import assert_refused, samples_in, steady, wait_for_events, wait_for_state

pytestmark = pytest.mark.together


def check(path):
    return support.run(support.TRACECTLD, "--check-config", "--config", path, status=None)


def test_check_names_file_line_and_cause():
    Path("main.conf").write_text("[capture a]\nunit = a\n")
    Path("main.conf.d").mkdir()
    Path("main.conf.d/ignored.conf~").write_text("rubbish")
    Path("main.conf.d/10-first.conf").write_text("[users]\nmax-captures = 1\n"
                                                 "[capture a]\nunit = b\n")
    Path("main.conf.d/20-second.conf").write_text("[users]\nmax-captures = 2\n")
    understood = check("main.conf").stdout
    assert "max-captures = 2\n" in understood and understood.endswith("[capture a]\nunit = b\n")

    Path("main.conf.d/30-bad.conf").write_text("[capture b]\nunit = b\n\nfreqency = 9\n")
    assert_refused(check("main.conf"), "main.conf.d/30-bad.conf:4: ", "did you mean 'frequency'")
    assert_refused(check("absent.conf"), "absent.conf", "No such file")
    assert_refused(check("/dev/zero"), "at most")


def test_every_key_of_the_example_is_valid_and_in_the_manual():
    packaging = support.ROOT / "packaging"
    example = re.sub(r"(?m)^#(?=\S)", "", (packaging / "tracectld.conf").read_text())
    Path("example.conf").write_text(example)
    result = check("example.conf")
    assert "[capture host]" in result.stdout, result.stderr
    source = (support.ROOT / "daemon" / "config" / "config.c").read_text()
    keys = re.findall(r'KEY\("\w+", "([\w-]+)"', source)
    manual = (packaging / "man" / "tracectld.conf.5.in").read_text().replace("\\-", "-")
    assert keys and [key for key in keys if f".BI {key} " not in manual] == []


def test_waits_for_its_target_and_starts_again_when_that_comes_back(start_daemon, spawn, cgroup):
    service = cgroup / "service"
    daemon = start_daemon(f"[capture web]\ncgroup = {service}\n")
    support.wait_for(lambda: "service" in (daemon.status("web")["reason"] or ""), "the first look")
    for work in "steady_work", "other_work":
        wait_for_state(daemon, "web", "delayed")
        target = steady(spawn, support.workload("steady.c", f"-DWORK={work}"))
        service.mkdir()
        (service / "cgroup.procs").write_text(str(target.pid))
        wait_for_state(daemon, "web", "active")
        wait_for_events(daemon, "web")
        target.kill()
        target.wait()
        service.rmdir()
    wait_for_state(daemon, "web", "delayed")
    assert samples_in("steady_work", daemon.state / "web.trace.old") > 0
    assert samples_in("other_work", daemon.state / "web.trace") > 0
    assert support.query("stop", "web")["state"] == "finalized"


def test_reload_touches_only_what_changed(start_daemon, spawn):
    pid = steady(spawn).pid
    daemon = start_daemon(f"[capture same]\npid = {pid}\nfrequency = 500\n"
                          f"[capture changed]\npid = {pid}\n[capture removed]\npid = {pid}\n"
                          f"[capture stopped]\npid = {pid}\n")
    daemon.ctl("start", "--name", "manual", "--pid", pid)
    daemon.wait_for_log(": active", 5)
    daemon.ctl("stop", "stopped")

    def states():
        return {each["name"]: each["state"] for each in support.query("list")}

    before = states()
    daemon.reload("[capture same]\npid = many\n")
    assert "tracectld.conf:2: pid = many" in daemon.log()
    assert states() == before and before["stopped"] == "finalized"

    daemon.reload(f"[Capture same]\nFREQUENCY=500\npid = {pid}\n[capture added]\npid = {pid}\n"
                  f"[capture changed]\npid = {pid}\nfrequency = 99\n"
                  f"[capture stopped]\npid = {pid}\n")
    daemon.wait_for_log(": active", 8)
    wait_for_state(daemon, "removed", "finalized")
    starts = {name: daemon.log().count(f"capture {name}: active") for name in states()}
    assert starts == {"same": 1, "manual": 1, "removed": 1, "added": 1, "changed": 2, "stopped": 2}
    assert [name for name, state in states().items() if state != "active"] == ["removed"]
    assert "--frequency 99" in daemon.status("changed")["options"]


def test_a_capture_that_fails_leaves_the_daemon_and_the_others_running(start_daemon, spawn):
    pid = steady(spawn).pid
    daemon = start_daemon(f"[capture bad]\npid = {pid}\noutput = no/folder/x\n"
                          f"[capture good]\npid = {pid}\noutput = good\n")
    wait_for_state(daemon, "bad", "failed")
    wait_for_state(daemon, "good", "active")
    assert "no/folder/x" in daemon.status("bad")["reason"]
    assert (daemon.state / "good").exists()


def test_warnings_reach_the_check_the_log_and_the_status(start_daemon, spawn):
    daemon = start_daemon(f"[retention]\nmax-age = 1M\n[capture x]\npid = {steady(spawn).pid}\n"
                          "label = env=prod, team=ops\nlabel = app.kubernetes.io/name = web\n")
    wait_for_state(daemon, "x", "active")
    warnings = ["conf:2: max-age: M is read as minutes", "conf:5: label: this is one label, env",
                "conf:3: [capture x] does not rotate"]
    checked = check(daemon.config)
    assert checked.returncode == 0 and "max-age = 1.00m\n" in checked.stdout
    for text in checked.stderr, daemon.log():
        assert [text.count(warning) for warning in warnings] == [1, 1, 1]
    shown = daemon.ctl("status", "x")
    assert [warning in shown for warning in warnings] == [False, True, True]
    daemon.ctl("stop", "x")
    assert support.query("info", "--capture", "x")["labels"] \
        == {"env": "prod, team=ops", "app.kubernetes.io/name": "web"}
