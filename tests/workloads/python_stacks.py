"""python_stacks.py SCENE [SECONDS]: Python stacks whose right answer is known."""
import ctypes
import os
import sys
import threading
import time
import zlib

DATA = os.urandom(1 << 15) * 4


def busy(work, *arguments):
    end = time.process_time() + float(sys.argv[2])
    while time.process_time() < end:
        work(*arguments)


class Packer:
    def pack(self):
        return zlib.compress(DATA, 9)  # the line of pack


def squeeze():
    busy(Packer().pack)


def rest():
    """Waits where a second profiler can find it too."""
    resting.release()
    time.sleep(1000)


def produce():
    yield 1
    yield rest()


def relay():
    yield from produce()


def consume():
    return [item for item in relay()]


def sort_in_c():
    @ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p)
    def compare(left, right):
        rest()

    ctypes.CDLL(None).qsort((ctypes.c_int * 2)(), 2, 4, compare)


class Größe:
    def __init__(self):
        sorted([1], key=self.大小)

    def 大小(self, item):
        rest()


def descend(depth):
    return descend(depth - 1) if depth else rest()


def poses():
    sys.setrecursionlimit(5000)
    exec("def lengthy():\n" + "    x = 1\n" * 1500 + "    rest()", globals())
    threads = [(consume,), (sort_in_c,), (Größe,), (descend, 900), (descend, 3000),
               (globals()["lengthy"],)]
    for target, *arguments in threads:
        threading.Thread(target=target, args=arguments, daemon=True).start()
        resting.acquire()
    print("ready", flush=True)
    sys.stdin.read()


def churn():
    """Each function's memory goes to the next. Its name tells the line and the callee it has."""
    def once():
        number = int.from_bytes(os.urandom(1), "little") % 50
        callee = ("zlib.compress(DATA, 1)", "sum(range(100000))")[number % 2]
        scope = {"zlib": zlib, "DATA": DATA}
        exec(f"def made_{number:02}():" + "\n" * (number + 1) + f"    {callee}", scope)
        scope.pop(f"made_{number:02}")()

    busy(once)


def forks():
    for _ in range(10):
        if not os.fork():
            squeeze()
            os._exit(0)
        os.wait()


def patient():
    print("ready", flush=True)
    sys.stdin.readline()
    squeeze()


class Reader:
    def __init__(self):
        sorted([1], key=self.待つ)

    def 待つ(self, item):
        print("ready", flush=True)
        sys.stdin.read()


def readers():
    yield Reader()


def pose():
    next(readers())


def spin(count):
    while count:
        count -= 1


def heavy():
    spin(30000)


def light():
    spin(10000)


def middle():
    while True:
        heavy()
        light()


def split():
    print("ready", flush=True)
    middle()


def deep():
    """Thirty frames, each of another function, from six files that have one path object each."""
    callee = middle
    paths = [f"/usr/lib/python3/dist-packages/package/module_{number}.py" for number in range(5)]
    for depth in range(25):
        scope = {"callee": callee}
        exec(compile(f"def deep_{depth}():\n" + "    x = 1\n" * 20 + "    callee()",
                     paths[depth // 5], "exec"), scope)
        callee = scope[f"deep_{depth}"]
    print("ready", flush=True)
    callee()


resting = threading.Semaphore(0)
globals()[sys.argv[1]]()
