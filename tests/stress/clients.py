"""Clients that vanish, stall or send rubbish."""
import contextlib
import os
import random
import socket
import threading

from harness import bus
from harness.daemon import Daemon

STALLED_AT_ONCE = 20
# In which a capture that one of them abandoned usually ends.
AFTERMATH_SECONDS = 2


def request(daemon: Daemon, pid: int, chance: random.Random) -> tuple[bytes, list[int]]:
    """A sound call whose answer nobody will read, and the descriptors that go with it."""
    name = bus.Writer().text(chance.choice(["abandoned", "resident", "soak-0"]))
    kind = chance.random()
    if kind < 0.15:
        options = chance.choice([{"duration": "200ms"}, {"function": "no_such_function"}])
        return bus.start_message("abandoned", {"pid": str(pid), **options}, 1), [os.pidfd_open(pid)]
    if kind < 0.3:
        body = bytes(name.number(0).text("abandoned-snapshot").data)
        return bus.message("Snapshot", "shs", body, 1), [os.open(daemon.folder, os.O_PATH)]
    if kind < 0.4:
        return bus.message("Stop", "s", bytes(bus.Writer().text("abandoned").data)), []
    if kind < 0.5:
        return bus.message("List") * 1000, []
    return bus.message(chance.choice(["Flush", "Status"]), "s", bytes(name.data)), []


def rubbish(pid: int, chance: random.Random) -> tuple[bool, bytes]:
    """Whether to greet first, and what to send."""
    # No single byte can make it a start that is accepted.
    start = bus.start_message("/", {"pid": str(pid), "frequency": "0"}, 1)
    damaged = bytearray(start)
    damaged[chance.randrange(len(damaged))] = chance.randrange(256)
    return chance.choice([
        (False, chance.randbytes(chance.randrange(1, 4096))),
        (False, bus.GREETING[:chance.randrange(1, len(bus.GREETING))]),
        (True, chance.randbytes(chance.randrange(1, 4096))),
        (True, start[:chance.randrange(1, len(start))]),
        (True, bytes(damaged)),
        (True, bus.message("Status", "s", bytes(1 << 20))[:100_000]),
    ])


def misbehave(daemon: Daemon, pid: int, chance: random.Random) -> socket.socket:
    """Returns the connection, for the caller to drop or to leave hanging."""
    greet = True
    if chance.random() < 0.3:
        data, descriptors = request(daemon, pid, chance)
    else:
        greet, data = rubbish(pid, chance)
        descriptors = [os.pidfd_open(pid) for _ in range(chance.randrange(2))]
    client = bus.connect(daemon.socket, greet)
    with contextlib.suppress(ConnectionError):
        socket.send_fds(client, [data], descriptors)
    for descriptor in descriptors:
        os.close(descriptor)
    return client


def pester(daemon: Daemon, pid: int, seed: int, done: threading.Event) -> int:
    """Until `done`. Returns how many clients there were."""
    chance = random.Random(seed)
    stalled: list[socket.socket] = []
    count = 0
    while not done.wait(0.2):
        count += 1
        stalled.append(misbehave(daemon, pid, chance))
        if chance.random() < 0.7:
            stalled.pop().close()
        elif len(stalled) > STALLED_AT_ONCE:
            stalled.pop(0).close()
    for client in stalled:
        client.close()
    return count
