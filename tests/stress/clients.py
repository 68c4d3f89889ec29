"""Clients that vanish, stall or send rubbish."""
import contextlib
import os
import random
import socket
import threading

from harness import bus
from harness.daemon import Daemon

STALLED_AT_ONCE = 20


def misbehave(daemon: Daemon, pid: int, chance: random.Random) -> socket.socket:
    """Returns the connection, for the caller to drop or to leave hanging."""
    start = bus.start_message("abandoned", {"pid": str(pid), "duration": "200ms"}, 1)
    damaged = bytearray(bus.start_message("", {"pid": str(pid), "frequency": "0"}, 1))
    damaged[chance.randrange(len(damaged))] = chance.randrange(256)
    greet, data = chance.choice([
        (False, chance.randbytes(chance.randrange(1, 4096))),
        (False, bus.GREETING[:chance.randrange(1, len(bus.GREETING))]),
        (True, chance.randbytes(chance.randrange(1, 4096))),
        (True, start[:chance.randrange(1, len(start))]),
        (True, start),
        (True, bytes(damaged)),
        (True, bus.message("List") * 1000),
    ])
    client = bus.connect(daemon.socket, greet)
    pidfd = os.pidfd_open(pid)
    with contextlib.suppress(ConnectionError):
        socket.send_fds(client, [data], [pidfd])
    os.close(pidfd)
    return client


def pester(daemon: Daemon, pid: int, seed: int, done: threading.Event) -> int:
    """Until `done`. Returns how many clients there were."""
    chance = random.Random(seed)
    stalled: list[socket.socket] = []
    count = 0
    while not done.wait(0.05):
        count += 1
        stalled.append(misbehave(daemon, pid, chance))
        if chance.random() < 0.7:
            stalled.pop().close()
        elif len(stalled) > STALLED_AT_ONCE:
            stalled.pop(0).close()
    for client in stalled:
        client.close()
    return count
