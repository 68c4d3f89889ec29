"""A target that makes exactly the calls that it is told to: tests/workloads/on_cue.c."""
import subprocess

import support

SMALL_QUEUE = ("--buffer-size", "1K", "--buffer-max", 4)


class Cued:
    def __init__(self, spawn):
        self.process = spawn(support.workload("on_cue.c"), stdin=subprocess.PIPE,
                             stdout=subprocess.PIPE, text=True)
        self.pid = self.process.pid
        self.do("tick 0")

    def tell(self, line):
        self.process.stdin.write(line + "\n")
        self.process.stdin.flush()

    def answer(self):
        return int(self.process.stdout.readline())

    def do(self, line):
        """Returns, once that is done, how many ticks there have been."""
        self.tell(line)
        return self.answer()

    def halt(self):
        """Ends `run` or `hold`."""
        self.tell("tick 0")
        return self.answer()

    def options(self, threshold=0):
        """For a capture of its calls, with the arguments that tell one tick from another."""
        return ["--pid", self.pid, "-f", "tick", "-f", "nap", "-f", "hold", "--args",
                "--threshold", threshold]

    def start(self, daemon, *options, name="x", threshold=0):
        """Starts that capture. Its file has its name."""
        daemon.ctl("start", "--name", name, "-o", name, *self.options(threshold), *options)


def events(path):
    return support.exported(path)


def calls(path, function):
    return [event for event in events(path)
            if event["kind"] == "call" and event["function"] == function]


def ticks(path):
    """The indexes of the ticks that ended, in the order of the file."""
    return [call["args"][0] for call in calls(path, "tick") if "unfinished" not in call["flags"]]


def counts(path):
    return support.query("info", path)["events"]


def accounted(found):
    return sum(found[key] for key in ("recorded", "lost", "filtered", "overwritten"))


def wait_until_taken(daemon, count, name="x"):
    """Until the capture has had that many events, whether or not they are in its file."""
    support.wait_for(lambda: accounted(daemon.status(name)["events"]) >= count, f"{count} events")
