"""A user who is not root gets a language's frames of their own process, through the daemon."""
from pathlib import Path

import pytest

import support
from harness import php, runtimes
from sampled import samples, waiting, within
from test_access import ALICE, User

pytestmark = pytest.mark.together


def hotspot(user):
    *command, classes, name = runtimes.java(runtimes.DEBIAN_JAVA)
    return [*command, user.install(Path(classes)), name], ("JavaStacks.main", "JavaStacks.split")


def python(user):
    script = user.install(support.WORKLOADS / "python_stacks.py")
    program = runtimes.python(runtimes.DEBIAN_PYTHON)
    return [program, "-IS", script], ("<module>", "split", "middle")


def php_cli(user):
    program, *options = php.command("8.2")
    script = user.install(support.WORKLOADS / "php_stacks.php")
    return [user.install(program), *options, script], ("{main}", "split", "Scale::middle")


def ruby(user):
    script = user.install(support.WORKLOADS / "ruby_stacks.rb")
    program = runtimes.ruby("3.1")
    return [program, "--disable-gems", script], ("<main>", "Object#split", "Mill.run")


@pytest.mark.parametrize("runtime", [hotspot, python, php_cli, ruby])
def test_a_users_own_process(daemon, spawn, runtime):
    daemon.socket.chmod(0o666)
    alice = User(ALICE, daemon, spawn)
    command, chain = support.available(runtime, alice)
    target = waiting(spawn, *command, "split", **alice.identity)
    alice.ctl("start", "--name", "mine", "--pid", target.pid, "--flush", "interval=100ms")
    trace = daemon.state / f"user-{ALICE}" / "mine.trace"
    support.wait_for(lambda: any(within(frames, *chain) for frames, _ in samples(trace)),
                     "the script's frames")
