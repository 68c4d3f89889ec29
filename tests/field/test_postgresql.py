"""PostgreSQL, which forks a process for each connection, against pgbench and its own log."""
import re
import secrets

import pytest

from field.sandbox import LOOPBACK, Sandbox, free_port
from field.tracing import choose, recording

CLIENTS = 4
STATEMENTS_PER_TRANSACTION = 7
SETTINGS = {
    "listen_addresses": LOOPBACK, "unix_socket_directories": "", "fsync": "off", "jit": "off",
    "dynamic_shared_memory_type": "mmap",
    # Its workers would connect and run transactions that no log line tells of.
    "autovacuum": "off",
    "log_connections": "on", "log_disconnections": "on", "log_statement": "all",
}


class PostgreSQL:
    """A new cluster with pgbench's tables."""

    def __init__(self, sandbox: Sandbox) -> None:
        self.sandbox = sandbox
        root = sandbox.unpack("postgresql-15", "postgresql-client-15")
        self.programs = root / "usr/lib/postgresql/15/bin"
        password = secrets.token_hex()
        (sandbox.folder / "password").write_text(password)
        sandbox.environment |= {"PGDATA": "data", "PGHOST": LOOPBACK, "PGPORT": str(free_port()),
                                "PGUSER": "postgres", "PGPASSWORD": password}
        self.run("initdb", "--no-sync", "--username=postgres", "--auth=md5", "--pwfile=password")
        self.server = sandbox.start(self.programs / "postgres",
                                    *(f"--{name}={value}" for name, value in SETTINGS.items()))
        self.server.wait_until(lambda: self.logged("database system is ready"), "its start")
        self.run("pgbench", "--initialize", "--quiet")

    def run(self, program: str, *arguments: object) -> str:
        return self.sandbox.run(self.programs / program, *arguments)

    def logged(self, message: str) -> int:
        return self.server.log().count(f" LOG:  {message}")

    def wait_until_idle(self) -> None:
        self.server.wait_until(
            lambda: self.logged("disconnection") == self.logged("connection authorized"),
            "the last session to end")


@pytest.mark.parametrize("options, transactions", [
    pytest.param([], 2000, id="lasting connections"),
    pytest.param(["--connect"], 200, id="a connection for each transaction")])
def test_counts_are_exact(sandbox: Sandbox, options: list[str], transactions: int) -> None:
    postgres = PostgreSQL(sandbox)
    postgres.wait_until_idle()
    statements, connections = postgres.logged("statement"), postgres.logged("connection authorized")
    with recording(sandbox, postgres.server,
                   *choose("InitPostgres", "PortalRun", "EndTransactionBlock")) as trace:
        summary = postgres.run("pgbench", "--no-vacuum", f"--client={CLIENTS}",
                               f"--transactions={transactions // CLIENTS}", *options)
        postgres.wait_until_idle()
    statements = postgres.logged("statement") - statements
    connections = postgres.logged("connection authorized") - connections
    (processed,) = re.findall(r"actually processed: (\d+)/", summary)
    stored = postgres.run("psql", "-XAtc", "select count(*) from pgbench_history")
    postgres.server.stop()

    counts = trace.call_counts()
    print(f"PostgreSQL: {connections} connections, {statements} statements, {processed} "
          f"transactions; traced: {counts}")
    assert int(processed) == int(stored) == transactions
    assert statements >= transactions * STATEMENTS_PER_TRANSACTION
    assert connections >= (transactions if options else CLIENTS)
    assert counts == {"InitPostgres": connections, "PortalRun": statements,
                      "EndTransactionBlock": transactions}
    trace.assert_nothing_is_missing()
