"""What the tests of `record` and of the daemon share."""
import subprocess

import support


def steady(spawn, *command, **options):
    """Starts tests/workloads/steady.c, or a command that runs it, and waits until it works."""
    process = spawn(*(command or [support.workload("steady.c")]), stdout=subprocess.PIPE, **options)
    assert process.stdout.readline() == b"ready\n"
    return process


def samples_in(function, *traces):
    return sum(count for stack, count in support.folded(*traces) if function in stack)


def recorded(daemon, name):
    return daemon.status(name)["events"]["recorded"]


def wait_for_events(daemon, name, more=20):
    wanted = recorded(daemon, name) + more
    support.wait_for(lambda: recorded(daemon, name) >= wanted, f"events of {name}")


def wait_for_state(daemon, name, state):
    support.wait_for(lambda: daemon.status(name)["state"] == state, f"{name} to be {state}")


def assert_refused(result, *words, status=1):
    """One line on standard error, with these words, and nothing on standard output."""
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (status, "", 1), result
    for word in words:
        assert word in result.stderr
